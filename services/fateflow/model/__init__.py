"""The velocity model: its kinetics, its Pyro definition, its training and its posterior."""
