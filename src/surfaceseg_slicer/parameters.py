"""Attributes that live in the vtkMRMLScriptedModuleNode which their object keeps as `node`."""

import json
from typing import Any, Generic, TypeVar

from surfaceseg_slicer.nodes.transforms import Node

Value = TypeVar("Value")


class Parameter(Generic[Value]):
    """A bool, a number, a string or a list of them."""

    def __init__(self, name: str, default: Value) -> None:
        self._name, self._default = name, default

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        text = owner.node.GetParameter(self._name) if owner else ""
        return json.loads(text) if text else self._default

    def __set__(self, owner: Any, value: Value) -> None:
        owner.node.SetParameter(self._name, json.dumps(value))


class Reference:
    """Another node, or None once that is deleted."""

    def __init__(self, role: str) -> None:
        self._role = role

    def __get__(self, owner: Any, kind: type | None = None) -> Node:
        return owner and owner.node.GetNodeReference(self._role)

    def __set__(self, owner: Any, node: Node) -> None:
        owner.node.SetNodeReferenceID(self._role, node and node.GetID())
