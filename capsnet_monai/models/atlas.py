"""The 132 structures of the whole brain, in the protocol of Neuromorphometrics and the MICCAI 2012 challenge."""

from typing import NamedTuple

# Each has its kind of tissue, its values in the protocol's files, and those in FreeSurfer's aseg. Of two values, the
# first is the right side's. FreeSurfer has no vermis and no basal forebrain, so they join their neighbours there.
NOT_CORTEX = {
    "third_ventricle": ("ventricle", [4], [14]),
    "fourth_ventricle": ("ventricle", [11], [15]),
    "accumbens": ("grey_matter", [23, 30], [58, 26]),
    "amygdala": ("grey_matter", [31, 32], [54, 18]),
    "brain_stem": ("brain_stem", [35], [16]),
    "caudate": ("grey_matter", [36, 37], [50, 11]),
    "cerebellar_cortex": ("cerebellar_cortex", [38, 39], [47, 8]),
    "cerebellar_white_matter": ("white_matter", [40, 41], [46, 7]),
    "cerebral_white_matter": ("white_matter", [44, 45], [41, 2]),
    "hippocampus": ("grey_matter", [47, 48], [53, 17]),
    "inferior_lateral_ventricle": ("ventricle", [49, 50], [44, 5]),
    "lateral_ventricle": ("ventricle", [51, 52], [43, 4]),
    "pallidum": ("grey_matter", [55, 56], [52, 13]),
    "putamen": ("grey_matter", [57, 58], [51, 12]),
    "thalamus": ("grey_matter", [59, 60], [49, 10]),
    "ventral_diencephalon": ("grey_matter", [61, 62], [60, 28]),
    "vermis_lobules_1_to_5": ("cerebellar_cortex", [71], [47, 8]),
    "vermis_lobules_6_to_7": ("cerebellar_cortex", [72], [47, 8]),
    "vermis_lobules_8_to_10": ("cerebellar_cortex", [73], [47, 8]),
    "basal_forebrain": ("grey_matter", [76, 75], [60, 28]),
}
# The parts of each lobe's cortex, with the right side's value. The left side's is the next number.
LOBES = {
    "frontal": {
        "anterior_orbital_gyrus": 104,
        "central_operculum": 112,
        "frontal_operculum": 118,
        "frontal_pole": 120,
        "gyrus_rectus": 124,
        "lateral_orbital_gyrus": 136,
        "medial_frontal_cortex": 140,
        "middle_frontal_gyrus": 142,
        "medial_orbital_gyrus": 146,
        "medial_precentral_gyrus": 150,
        "medial_superior_frontal_gyrus": 152,
        "opercular_inferior_frontal_gyrus": 162,
        "orbital_inferior_frontal_gyrus": 164,
        "posterior_orbital_gyrus": 178,
        "precentral_gyrus": 182,
        "subcallosal_area": 186,
        "superior_frontal_gyrus": 190,
        "supplementary_motor_cortex": 192,
        "triangular_inferior_frontal_gyrus": 204,
    },
    "parietal": {
        "angular_gyrus": 106,
        "medial_postcentral_gyrus": 148,
        "precuneus": 168,
        "parietal_operculum": 174,
        "postcentral_gyrus": 176,
        "supramarginal_gyrus": 194,
        "superior_parietal_lobule": 198,
    },
    "temporal": {
        "fusiform_gyrus": 122,
        "inferior_temporal_gyrus": 132,
        "middle_temporal_gyrus": 154,
        "planum_polare": 180,
        "planum_temporale": 184,
        "superior_temporal_gyrus": 200,
        "temporal_pole": 202,
        "transverse_temporal_gyrus": 206,
    },
    "occipital": {
        "calcarine_cortex": 108,
        "cuneus": 114,
        "inferior_occipital_gyrus": 128,
        "lingual_gyrus": 134,
        "middle_occipital_gyrus": 144,
        "occipital_pole": 156,
        "occipital_fusiform_gyrus": 160,
        "superior_occipital_gyrus": 196,
    },
    "limbic": {
        "anterior_cingulate_gyrus": 100,
        "entorhinal_area": 116,
        "middle_cingulate_gyrus": 138,
        "posterior_cingulate_gyrus": 166,
        "parahippocampal_gyrus": 170,
    },
    "insular": {"anterior_insula": 102, "posterior_insula": 172},
}
ASEG_CORTEX = [42, 3]
SIDES = ("right", "left")


class Structure(NamedTuple):
    part: str  # its name without the side
    side: str  # empty on the midline
    tissue: str
    lobe: str  # empty if it is not cortex
    value: int
    aseg: tuple[int, int]  # its value in aseg on the right and on the left of the midline

    @property
    def name(self) -> str:
        return f"{self.side}_{self.part}" if self.side else self.part


def _on_each_side(part: str, lobe: str, tissue: str, values: list[int], aseg: list[int]) -> list[Structure]:
    if len(values) == 1:
        return [Structure(part, "", tissue, lobe, values[0], (aseg[0], aseg[-1]))]
    sides = zip(SIDES, values, aseg, strict=True)
    return [Structure(part, side, tissue, lobe, value, (merged, merged)) for side, value, merged in sides]


def _all_structures() -> dict[str, Structure]:
    structures = [one for part, row in NOT_CORTEX.items() for one in _on_each_side(part, "", *row)]
    for lobe, parts in LOBES.items():
        for part, right in parts.items():
            structures += _on_each_side(part, lobe, "cortex", [right, right + 1], ASEG_CORTEX)
    return {structure.name: structure for structure in sorted(structures, key=lambda structure: structure.value)}


ATLAS = _all_structures()


def numbered_structures() -> dict[str, int]:
    """The labels of a model: from 1, in the order of the files' values."""
    return {name: number for number, name in enumerate(ATLAS, 1)}


def sums_of_structures() -> dict[str, list[str]]:
    """The larger parts of the brain, each with its structures."""
    sums = {
        "brain_tissue": [name for name, structure in ATLAS.items() if structure.tissue != "ventricle"],
        "cortex": [name for name, structure in ATLAS.items() if structure.tissue == "cortex"],
        "white_matter": [name for name, structure in ATLAS.items() if structure.tissue == "white_matter"],
        "ventricles": [name for name, structure in ATLAS.items() if structure.tissue == "ventricle"],
    }
    for lobe, parts in LOBES.items():
        sums[f"{lobe}_cortex"] = [name for name, structure in ATLAS.items() if structure.part in parts]
        sums |= {f"{side}_{lobe}_cortex": [f"{side}_{part}" for part in parts] for side in reversed(SIDES)}
    return sums
