"""DICOM: headers and pixels through pydicom, and through ITK the compressions that it cannot undo."""
