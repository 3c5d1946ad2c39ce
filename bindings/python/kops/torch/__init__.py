"""PyTorch's side of kops."""
