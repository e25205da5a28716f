"""What the whole brain alone needs. The finder, the bias correction and the stripping are the brain task's."""
