"""The command ``boxes``."""

from pathlib import Path
from typing import Any

from capsnet_monai.cli.flags import TABLE, add_command, add_data_flag, add_overlay_flag, label_table
from capsnet_monai.tasks import BRAIN


def add_to(commands: Any) -> None:
    boxes = add_command(commands, "boxes", "Place boxes around brain structures of your own, for train --overlay.")
    add_data_flag(boxes)
    boxes.add_argument(
        "--labels",
        metavar=TABLE,
        dest="structures",
        type=label_table,
        required=True,
        help="each structure and its value in the label files, such as left_amygdala=18,right_amygdala=54",
    )
    boxes.add_argument("--out", metavar="FILE", dest="output", type=Path, required=True, help="the overlay to write")
    boxes.add_argument("--margin", metavar="MM", type=float, help="around the structures (default: 12)")
    boxes.add_argument("--spacing", metavar="MM", type=float, help="the network's voxel size (default: 1)")
    boxes.add_argument(
        "--no-finder",
        dest="find_brain",
        action="store_false",
        help="take the scans as stripped and upright, as for other contrasts than T1",
    )
    add_overlay_flag(boxes)
    boxes.set_defaults(task=BRAIN.name, action="boxes")
