"""A bundle's configs as MONAI Label needs them."""

import json
from pathlib import Path
from typing import Any

from capsnet_monai.models import CustomModel, ModelDescription
from capsnet_monai.utils.files import read_json

# Label offers every models/*.pt as the network's weights, and would load the finder's without an error.
FINDER = Path("models/finder/finder.pt")
FINDER_WEIGHTS = f"$os.path.join(str(@bundle_root), '{FINDER.as_posix()}')"
# Label's command for several GPUs names this file, and fails without it.
LOGGING = """[loggers]
keys = root
[handlers]
keys = console
[formatters]
keys =
[logger_root]
level = INFO
handlers = console
[handler_console]
class = StreamHandler
"""


def label_configs(shipped: Path, model: ModelDescription) -> dict[str, str]:
    """The name and text of each file that differs from the ``shipped`` folder of configs, or is new to it.

    Label builds its training network and its list of labels from the configs, and never reads model.json.
    """
    configs = {path.name: read_json(path) for path in shipped.glob("*.json")}
    has_finder = (shipped.parent / "models" / FINDER.name).is_file()  # if not, it uses the package's
    changed = {name: config for name, config in configs.items() if has_finder and "finder_weights" in config}
    for config in changed.values():
        config["finder_weights"] = FINDER_WEIGHTS
    # In inference.json the quality limits would count as the user's, and outlive the weights that they came with.
    changed["inference.json"] = configs["inference.json"] | model.without_quality(model.settings())
    changed["train.json"] = configs["train.json"] | model.settings()
    if "patch_size" in changed["train.json"] and model.input_shape:
        sides = zip(changed["train.json"]["patch_size"], model.input_shape, strict=True)
        changed["train.json"]["patch_size"] = list(map(min, sides))
    changed["metadata.json"] = _described(configs["metadata.json"], model)
    # Label names the first GPU, but each process needs its own.
    changed["multi_gpu_train.json"] = configs["distributed_train.json"] | {"device": configs["train.json"]["device"]}
    texts = {name: json.dumps(config, indent=2) + "\n" for name, config in changed.items()}
    return texts | {"logging.conf": LOGGING}


def _described(metadata: dict[str, Any], model: ModelDescription) -> dict[str, Any]:
    names = {value: name.replace("_", " ") for name, value in model.labels.items()}
    metadata["description"] = f"{model.architecture['name']} for: {', '.join(names.values())}. For research only"
    formats = metadata["network_data_format"]
    values = {"0": "background"} | {str(value): names[value] for value in sorted(names)}
    formats["post_processed_outputs"]["pred"].update(channel_def=values, value_range=[0, max(names)])
    # Label takes the mask's values from where the specification has the network's channels.
    formats["outputs"]["pred"].update(num_channels=model.out_channels, channel_def=values)
    if isinstance(model, CustomModel):
        channels = {str(number): name for number, name in enumerate(model.channel_names)}
        formats["inputs"]["image"].update(num_channels=len(channels), channel_def=channels)
        formats["post_processed_outputs"]["pred"]["spatial_shape"] = ["*"] * len(model.patch_size)
    if model.input_shape:
        formats["inputs"]["image"]["spatial_shape"] = formats["outputs"]["pred"]["spatial_shape"] = model.input_shape
    return metadata
