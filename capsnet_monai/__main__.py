"""``python -m capsnet_monai`` is the ``capsnet-monai`` command."""

import sys

from capsnet_monai.cli import main

if __name__ == "__main__":
    sys.exit(main())
