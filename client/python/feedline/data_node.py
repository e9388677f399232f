"""`DataNode` and `newaxis`, in the module from which DALI's scripts import them."""

from feedline._tracing._graph import DataNode, NewAxis, newaxis

__all__ = ["DataNode", "NewAxis", "newaxis"]
