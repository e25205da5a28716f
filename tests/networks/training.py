"""A small task, and MONAI's own trainer for it."""

import torch
from ignite.engine import Events
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedTrainer
from monai.losses import DiceCELoss


def slabs(space, channels=2):
    """Two cases of three classes, which lie in slabs along different axes. Each channel is bright in one class."""
    cases = []
    for axis in (0, 1):
        label = (3 * torch.arange(space[axis]) // space[axis]).reshape(-1, *[1] * (len(space) - 1 - axis)).expand(space)
        image = torch.stack([label == 1 + channel for channel in range(channels)]) + 0.1 * torch.randn(channels, *space)
        cases.append({"image": MetaTensor(image), "label": MetaTensor(label[None].float())})
    return cases


def fit(network, cases, steps, softmax):
    """The loss at each step."""
    trainer = SupervisedTrainer(
        device="cpu",
        max_epochs=steps,
        train_data_loader=DataLoader(cases, batch_size=len(cases)),
        network=network,
        optimizer=torch.optim.Adam(network.parameters(), 0.008),
        loss_function=DiceCELoss(to_onehot_y=True, softmax=softmax),
        decollate=False,
    )
    losses = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: losses.append(trainer.state.output["loss"].item()))
    trainer.run()
    return losses
