"""Plain PyTorch modules on `[batch, time, feature]`."""
