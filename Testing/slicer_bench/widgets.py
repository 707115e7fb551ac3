"""Imitations of the CTK and Slicer widgets that the extension uses, in plain PyQt5."""

import slicer
from PyQt5 import QtCore, QtGui, QtWidgets

from slicer_bench.pythonqt import StandIn


def _row(parent, *children):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class _Collapsing(StandIn):
    _collapsed = False
    collapsedHeight = 10

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, value):
        self._collapsed = bool(value)
        self._fold()
        if "contentsCollapsed(bool)" in self.listed("signals"):
            self.emit("contentsCollapsed(bool)", self._collapsed)

    def _fold(self):
        """Hide the children, and later show again only those that were hidden for this reason."""
        for child in self.findChildren(QtWidgets.QWidget, options=QtCore.Qt.FindDirectChildrenOnly):
            hidden_on_purpose = child.isHidden() and child.testAttribute(QtCore.Qt.WA_WState_ExplicitShowHide)
            if self._collapsed and not hidden_on_purpose:
                child.setProperty("folded", True)
                child.hide()
            elif not self._collapsed and child.property("folded"):
                child.setProperty("folded", False)
                child.show()
        self.update()

    def showEvent(self, event):
        self._fold()


class ctkCollapsibleButton(_Collapsing, QtWidgets.QAbstractButton):
    _BAR = 24

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self._BAR, 0, 0)
        self.clicked.connect(lambda: setattr(self, "collapsed", not self.collapsed))

    def hitButton(self, position):
        return position.y() < self._BAR

    def paintEvent(self, event):
        painter = QtGui.QPainter(self)
        bar = QtCore.QRect(0, 0, self.width(), self._BAR)
        painter.fillRect(bar, self.palette().button().color().darker(108))
        arrow = (
            "\N{BLACK RIGHT-POINTING SMALL TRIANGLE}" if self.collapsed else "\N{BLACK DOWN-POINTING SMALL TRIANGLE}"
        )
        painter.drawText(bar, QtCore.Qt.AlignVCenter | QtCore.Qt.TextShowMnemonic, f"  {arrow}  {self.text()}")


class ctkCollapsibleGroupBox(_Collapsing, QtWidgets.QGroupBox):
    pass


class ctkPathLineEdit(StandIn, QtWidgets.QWidget):
    Dirs, Files, Drives, NoSymLinks, Readable, Writable, Executable = 1, 2, 4, 8, 0x10, 0x20, 0x40
    AllEntries, Hidden, AllDirs, NoDotAndDotDot, NoDot, NoDotDot = 7, 0x100, 0x400, 0x1000, 0x2000, 0x4000
    ShowDirsOnly = 1
    AdjustToContents, AdjustToContentsOnFirstShow, AdjustToMinimumContentsLength = range(3)
    label, settingKey, nameFilters, filters, options = "", "", (), AllEntries, 0
    showBrowseButton, showHistoryButton, sizeAdjustPolicy, minimumContentsLength = True, True, 1, 0

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(lambda text: self.emit("currentPathChanged(QString)", text))
        _row(self, self._edit, QtWidgets.QToolButton(text="..."))

    def setCurrentPath(self, path):
        self._edit.setText(path)

    currentPath = property(lambda self: self._edit.text(), setCurrentPath)

    def addCurrentPathToHistory(self):
        if self.settingKey:
            QtCore.QSettings().setValue(f"ctkPathLineEdit/{self.settingKey}", [self.currentPath])
        path, self.currentPath = self.currentPath, ""  # the real one also signals these two changes
        self.currentPath = path


class qMRMLWidget(StandIn, QtWidgets.QWidget):
    _scene = None

    def mrmlScene(self):
        return self._scene

    def setMRMLScene(self, scene):
        if scene is not self._scene:
            self._scene = scene
            self.emit("mrmlSceneChanged(vtkMRMLScene*)", scene)


class qSlicerWidget(qMRMLWidget):
    pass


class _Watching:
    """Observers that end with the widget."""

    def _watch(self, subject, events, callback):
        tags = self.__dict__.get("_tags")
        if tags is None:
            tags = self._tags = []
            self.destroyed.connect(lambda: [watched.RemoveObserver(tag) for watched, tag in tags])
        while tags:
            watched, tag = tags.pop()
            watched.RemoveObserver(tag)
        if subject:
            tags += [(subject, subject.AddObserver(event, lambda *_: callback())) for event in events]


class qMRMLNodeComboBox(_Watching, StandIn, QtWidgets.QWidget):
    """Like the real one, it picks the first node by itself unless None is a choice, and catches up after a batch."""

    addEnabled = removeEnabled = selectNodeUponCreation = showChildNodeTypes = True
    editEnabled = renameEnabled = noneEnabled = showHidden = False
    baseName, noneDisplay, nodeTypes, hideChildNodeTypes, sizeAdjustPolicy = "", "None", (), (), 0
    _scene = _current = None

    def __init__(self, parent=None):
        super().__init__(parent)
        self._combo, self._nodes, self._attributes = QtWidgets.QComboBox(), [], []
        self._combo.activated.connect(self._activate)
        self._combo.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.setSizePolicy(QtWidgets.QSizePolicy.Expanding, QtWidgets.QSizePolicy.Fixed)
        self.setEnabled(False)
        _row(self, self._combo)

    def mrmlScene(self):
        return self._scene

    def setMRMLScene(self, scene):
        self._scene = scene
        kind = slicer.vtkMRMLScene
        self._watch(scene, (kind.NodeAddedEvent, kind.NodeRemovedEvent, kind.EndBatchProcessEvent), self._refresh)
        self.setEnabled(scene is not None)
        self._refresh()

    def addAttribute(self, node_type, name, value=None):
        self._attributes.append((node_type, name, value))
        self._refresh()

    def _accepts(self, node):
        kinds = [k for k in self.nodeTypes if (node.IsA(k) if self.showChildNodeTypes else node.GetClassName() == k)]
        wanted = [(name, value) for kind, name, value in self._attributes if kind in kinds]
        return (
            kinds
            and not any(node.IsA(kind) for kind in self.hideChildNodeTypes)
            and (self.showHidden or not node.GetHideFromEditors())
            and all(node.GetAttribute(name) and value in (None, node.GetAttribute(name)) for name, value in wanted)
        )

    def _refresh(self):
        if self._scene and self._scene.IsBatchProcessing():
            return
        self._nodes = [node for node in self._scene.GetNodes() if self._accepts(node)] if self._scene else []
        fallback = None if self.noneEnabled or not self._nodes else self._nodes[0]
        self._select(self._current if self._current in self._nodes else fallback)

    def _select(self, node):
        changed, self._current = node is not self._current, node
        self._combo.clear()
        if self.noneEnabled:
            self._combo.addItem(self.noneDisplay, "")
        for listed in self._nodes:
            self._combo.addItem(listed.GetName(), listed.GetID())
        self._combo.setCurrentIndex(self._combo.findData(self.currentNodeID))
        if changed:
            self.emit("currentNodeChanged(vtkMRMLNode*)", node)
            self.emit("currentNodeChanged(bool)", node is not None)
            self.emit("currentNodeIDChanged(QString)", self.currentNodeID)

    def _activate(self, index):
        self.setCurrentNode(self._combo.itemData(index) or None)
        self.emit("nodeActivated(vtkMRMLNode*)", self._current)

    def setCurrentNode(self, node):
        node = self._scene.GetNodeByID(node) if isinstance(node, str) and self._scene else node
        self._select(node if node in self._nodes else None)

    setCurrentNodeID = setCurrentNode
    currentNodeID = property(lambda self: (self._current and self._current.GetID()) or "", setCurrentNode)

    def currentNode(self):
        return self._current

    def nodeCount(self):
        return len(self._nodes)

    def nodeFromIndex(self, index):
        return self._nodes[index]

    def addNode(self, node_type=None):
        node = self._scene.AddNewNodeByClass(node_type or self.nodeTypes[0])
        if self.selectNodeUponCreation:
            self.setCurrentNode(node)
        return node

    def paintEvent(self, event):
        for index in range(self._combo.count()):  # the real one follows renamed nodes
            if node := self._scene.GetNodeByID(self._combo.itemData(index)):
                self._combo.setItemText(index, node.GetName())


class qMRMLSegmentSelectorWidget(_Watching, qMRMLWidget):
    noneEnabled = editEnabled = multiSelection = horizontalLayout = False
    segmentationNodeSelectorVisible = selectNodeUponCreation = True
    _last_id = ""

    def __init__(self, parent=None):
        super().__init__(parent)
        self._nodes, self._segments = qMRMLNodeComboBox(), QtWidgets.QComboBox()
        self._nodes.nodeTypes = ["vtkMRMLSegmentationNode"]
        self._nodes._connections = [("currentNodeChanged(vtkMRMLNode*)", None, self._node_changed)]
        self._segments.activated.connect(lambda: self.emit("currentSegmentChanged(QString)", self.currentSegmentID()))
        _row(self, self._nodes, self._segments)

    def setMRMLScene(self, scene):
        super().setMRMLScene(scene)
        self._nodes.noneEnabled = self.noneEnabled
        self._nodes.setMRMLScene(scene)

    def _node_changed(self, node):
        kind = slicer.vtkSegmentation
        self._watch(node, (kind.SegmentAdded, kind.SegmentRemoved, kind.SegmentModified), self._list_segments)
        self._list_segments()
        self.emit("currentNodeChanged(vtkMRMLNode*)", node)
        self.emit("currentNodeChanged(bool)", node is not None)

    def _list_segments(self):
        before = self._last_id = self.currentSegmentID()
        self._segments.clear()
        for segment_id in self.segmentIDs():
            self._segments.addItem(self.currentNode().GetSegmentation().GetSegment(segment_id).GetName(), segment_id)
        self._segments.setCurrentIndex(max(self._segments.findData(before), -1 if self.noneEnabled else 0))
        if self.currentSegmentID() != before:
            self.emit("currentSegmentChanged(QString)", self.currentSegmentID())

    def currentNode(self):
        return self._nodes.currentNode()

    def currentNodeID(self):
        return self._nodes.currentNodeID

    def setCurrentNode(self, node):
        self._nodes.setCurrentNode(node)

    setCurrentNodeID = setCurrentNode

    def segmentIDs(self):
        return tuple(self.currentNode().GetSegmentation().GetSegmentIDs()) if self.currentNode() else ()

    def currentSegmentID(self):
        """With no segmentation left, the real one goes on naming the last segment."""
        return self._segments.currentData() or ("" if self.currentNode() else self._last_id)

    def setCurrentSegmentID(self, segment_id):
        if segment_id != self.currentSegmentID():
            self._segments.setCurrentIndex(self._segments.findData(segment_id))
            self.emit("currentSegmentChanged(QString)", self.currentSegmentID())
