"""All that the job and the scan have to say, beneath every control."""

from typing import ClassVar

import bpy

from plenoprop.jobfolder.result import cautions_of
from plenoprop.protocol.events import Cancelled, Caution, Done, Ending, Refused, Topic

from ..running import job
from ..scans import current_scan, verdict_of
from ..widgets import paragraph
from .base import SubPanel

MAX_LISTED = 12  # remarks, or photos that were left out


def ending_icon(ending: Ending) -> str:
    if isinstance(ending, Done):
        return "CHECKMARK"
    return "CANCEL" if isinstance(ending, Cancelled) else "ERROR"


def scan_messages(root: bpy.types.Object) -> list[tuple[str, str]]:
    """Each one's text and icon."""
    verdict = verdict_of(root)
    messages = [(caution.text, "ERROR") for caution in cautions_of(verdict) if caution.topic != Topic.PHOTO_LEFT_OUT]
    left_out = [(f"{name}: {verdict['rejected_photos'][name]}", "X") for name in verdict["rejected_photos"]]
    messages += left_out[:MAX_LISTED]
    if len(left_out) > MAX_LISTED:
        messages.append((f"The list of photos has {len(left_out) - MAX_LISTED} more that were left out.", "X"))
    messages += [(advice, "LIGHT") for advice in verdict["advice"]]
    return [*messages, (verdict["summary"] or root.name, "CAMERA_DATA")]


class MessagesPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_messages"
    bl_label = "Messages"
    bl_options: ClassVar[set[str]] = set()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(job.ending or job.remarks or current_scan(context))

    def draw(self, context: bpy.types.Context) -> None:
        root = None if job.session else current_scan(context)
        if root or (job.ending and job.ending.status == Refused.status and job.out):
            self.layout.operator("plenoprop.open_report", icon="URL")
        remarks = job.remarks[-MAX_LISTED:]
        messages = [(job.ending.text, ending_icon(job.ending))] if job.ending and job.ending.status else []
        messages += [(remark.text, "ERROR" if isinstance(remark, Caution) else "INFO") for remark in remarks]
        for text, icon in dict(messages + (scan_messages(root) if root else [])).items():
            paragraph(self.layout, context, text, icon)
