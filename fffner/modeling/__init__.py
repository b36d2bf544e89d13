"""What every method shares: the device, backbones, the encoder and the training loop."""
