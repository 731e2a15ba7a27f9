"""The targets by name."""

from hedgerow.export.targets.mediapipe import MediaPipe
from hedgerow.export.targets.npu import Npu
from hedgerow.export.targets.opencv import OpenCV
from hedgerow.export.targets.target import Target
from hedgerow.export.targets.web import Web

TARGETS: dict[str | None, type[Target]] = {
    None: Target,
    "mediapipe": MediaPipe,
    "npu": Npu,
    "opencv": OpenCV,
    "web": Web,
}
