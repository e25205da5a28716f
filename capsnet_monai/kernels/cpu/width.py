"""How many float32 numbers fit one of this CPU's vectors (or two of those on ARM), and whether it has bfloat16."""

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
