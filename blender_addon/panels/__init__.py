"""The sidebar. Its messages come last, so that they move no control."""

from .advanced import AdvancedPanel, CutoutPanel
from .finishing import DeliverPanel, PhotosPanel, RepairPanel, SizePanel
from .main import MainPanel
from .messages import MessagesPanel

PANELS = MainPanel, PhotosPanel, RepairPanel, SizePanel, DeliverPanel, AdvancedPanel, CutoutPanel, MessagesPanel
