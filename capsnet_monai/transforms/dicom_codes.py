"""The codes by which a DICOM Segmentation names its structures."""

import re
from typing import Any

from capsnet_monai import __version__
from capsnet_monai.models.atlas import LOBES

PROGRAM = "capsnet_monai"
# Names in pydicom's dictionary of SNOMED CT or, after "DCM.", of DICOM's own codes.
STRUCTURES = {
    "third_ventricle": "ThirdVentricle",
    "thalamus": "Thalamus",
    "hippocampus": "Hippocampus",
    "lung": "Lung",
    "lungs": "Lung",
    "heart": "Heart",
    "clavicle": "Clavicle",
    "fourth_ventricle": "FourthVentricle",
    "accumbens": "NucleusAccumbens",
    "amygdala": "Amygdala",
    "brain_stem": "BrainStem",
    "caudate": "CaudateNucleus",
    "cerebellar_cortex": "CerebellarCortex",
    "cerebellar_white_matter": "CerebellarWhiteMatter",
    "cerebral_white_matter": "CerebralWhiteMatter",
    "inferior_lateral_ventricle": "InferiorHornOfLateralVentricle",
    "lateral_ventricle": "LateralVentricle",
    "pallidum": "GlobusPallidus",
    "putamen": "Putamen",
    "ventral_diencephalon": "DCM.VentralDiencephalon",
    "entorhinal_area": "EntorhinalCortex",
}
# DICOM's lists have no code for these, so each gets that of what it is a part of. The segment's label names it.
PARTS_OF = {
    **dict.fromkeys(("vermis_lobules_1_to_5", "vermis_lobules_6_to_7", "vermis_lobules_8_to_10"), "CerebellarCortex"),
    "basal_forebrain": "Brain",
    **{part: "Insula" if lobe == "insular" else f"{lobe.title()}Lobe" for lobe in LOBES for part in LOBES[lobe]},
}


def describe_segment(number: int, name: str) -> Any:
    import highdicom
    from pydicom.sr.codedict import codes

    side = re.match(r"(left|right)_", name)
    structure = (PARTS_OF | STRUCTURES).get(name.removeprefix(side[0] if side else ""))
    scheme, _, keyword = (structure or "Tissue").rpartition(".")
    algorithm = highdicom.AlgorithmIdentificationSequence(PROGRAM, codes.DCM.ArtificialIntelligence, __version__)
    segment = highdicom.seg.SegmentDescription(
        number,
        name[:64],
        segmented_property_category=codes.SCT.AnatomicalStructure if structure else codes.SCT.Tissue,
        segmented_property_type=getattr(getattr(codes, scheme or "SCT"), keyword),
        algorithm_type=highdicom.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=algorithm,
    )
    if side or name == "lungs":
        laterality = highdicom.sr.CodedConcept.from_code(getattr(codes.SCT, side[1].title() if side else "Bilateral"))
        segment.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [laterality]
    return segment
