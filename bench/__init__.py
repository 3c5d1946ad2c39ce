"""Benchmarks of kops beside its peers. Run `python -m bench --help`."""
