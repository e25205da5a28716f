"""Capsule networks, and the blocks that they are made of."""

from capsnet_monai.networks.layers import ConvCapsules, TransposedConvCapsules
from capsnet_monai.networks.routing import capsule_lengths, dynamic_routing, squash
from capsnet_monai.networks.vector_nets import CapsNet3D, SegCaps, VectorCapsNet

__all__ = [
    "CapsNet3D",
    "ConvCapsules",
    "SegCaps",
    "TransposedConvCapsules",
    "VectorCapsNet",
    "capsule_lengths",
    "dynamic_routing",
    "squash",
]
