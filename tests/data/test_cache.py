from pathlib import Path

import nibabel
from monai.transforms import Compose, EnsureTyped

import capsnet_monai
from capsnet_monai.data import CachedCases, find_labelled_cases
from capsnet_monai.data.cache import SOURCES
from capsnet_monai.transforms import LoadVolumed, MapLabelsd
from capsnet_monai.utils.checksums import source_checksum
from tests.phantoms import LABELS, phantom, save, tiny_model, write_folder
from tests.volumes import whole_numbers


def test_a_case_is_preprocessed_again_only_if_its_file_its_settings_or_its_entry_changed(tmp_path):
    cases, cache, keys = find_labelled_cases(write_folder(tmp_path, 1), "brain"), tmp_path / "cache", ["image", "label"]

    def values(file_values=LABELS):
        chain = [LoadVolumed(keys), MapLabelsd("label", tiny_model(), file_values), EnsureTyped(keys, track_meta=False)]
        return CachedCases(cases, Compose(chain), cache)[0]["label"].unique().tolist()

    assert values() == [0, 1, 2, 3, 4, 5]
    [entry] = cache.iterdir()
    written = entry.stat().st_mtime_ns
    assert values() == [0, 1, 2, 3, 4, 5]
    assert [(path, path.stat().st_mtime_ns) for path in cache.iterdir()] == [(entry, written)]

    entry.write_bytes(entry.read_bytes()[:100])
    assert values() == [0, 1, 2, 3, 4, 5]
    assert values({**LABELS, "third_ventricle": 99}) == [0, 2, 3, 4, 5]
    label = phantom()[1]
    save(nibabel.Nifti1Image(label.dataobj.clip(0, 2), label.affine), tmp_path / "labels/case0.nii.gz")
    assert values() == [0, 1, 2]


def test_a_change_to_the_second_file_of_a_pair_is_noticed(tmp_path):
    header = save(whole_numbers(), tmp_path / "a.hdr")
    chain = Compose([LoadVolumed("image"), EnsureTyped("image", track_meta=False)])
    cases = CachedCases([{"image": header, "label": header}], chain, tmp_path / "cache")
    assert cases[0]["image"].any()
    (tmp_path / "a.img").write_bytes(bytes(10**6))
    assert not cases[0]["image"].any()


def test_a_change_to_the_packages_code_is_noticed(tmp_path, monkeypatch):
    image, source = save(whole_numbers(), tmp_path / "a.nii"), tmp_path / "package/transforms/loading.py"
    source.parent.mkdir(parents=True)
    chain = Compose([LoadVolumed("image"), EnsureTyped("image", track_meta=False)])

    def entries_after(code):
        source.write_text(code)
        monkeypatch.setattr("capsnet_monai.data.cache.SOURCES", source_checksum.__wrapped__(tmp_path))
        CachedCases([{"image": image, "label": image}], chain, tmp_path / "cache")[0]
        return len(list((tmp_path / "cache").iterdir()))

    assert [entries_after(code) for code in ("a = 1", "a = 1", "a = 2")] == [1, 1, 2]


def test_the_checksum_covers_the_whole_package():
    assert source_checksum(Path(capsnet_monai.__file__).parent) == SOURCES
