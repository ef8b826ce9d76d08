from swarmfs.seeds import derive, root_seed

__all__ = ["derive", "root_seed"]
