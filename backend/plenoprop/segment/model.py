"""SAM 2.1 (Ravi et al. 2024): a picture is encoded once, and each prompt on it then costs little."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers.models.sam2.configuration_sam2 import Sam2Config
from transformers.models.sam2.modeling_sam2 import Sam2Model

from ..geometry import Array
from .prompts import Prompt

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
STRIDES = (4, 8, 16)  # of the encoder's feature maps

Embedding = list[Tensor]


class Segmenter:
    def __init__(self, weights: Path, device: torch.device | str, side: int) -> None:
        """Pictures are resized to `side` pixels each way. Masks have a quarter of that."""
        config: Any = Sam2Config()
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in STRIDES]
        config.prompt_encoder_config.image_size = side
        with torch.device("meta"):
            model = Sam2Model(config)
        state = load_file(weights, str(device))  # it has the video model's memory too
        model.load_state_dict({name: state[name] for name in model.state_dict()}, assign=True)
        self.model = model.eval()
        self.device = device
        self.side = side

    @torch.inference_mode()
    def embed(self, picture: Array) -> Embedding:
        shrinks = min(picture.shape[:2]) > self.side
        resized = cv2.resize(
            picture[..., :3], (self.side,) * 2, None, 0, 0, cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        )
        normalised = (resized / np.float32(255) - IMAGENET_MEAN) / IMAGENET_DEVIATION
        return self.model.get_image_embeddings(torch.from_numpy(normalised).permute(2, 0, 1)[None].to(self.device))

    @torch.inference_mode()
    def decode(self, embedding: Embedding, prompts: list[Prompt]) -> tuple[Array, Array]:
        """Three masks for each prompt, as logits; and a score for each.

        That is the IoU that the model expects, times the share of the mask that does not hang on its threshold.
        """
        logits = []
        scores = []
        for prompt in prompts:
            output = self.model(
                image_embeddings=embedding,
                input_points=torch.tensor(prompt.points * self.side - 0.5).float()[None, None].to(self.device),
                input_labels=torch.tensor(prompt.labels)[None, None].to(self.device),
            )
            logits.append(output.pred_masks[0, 0])
            scores.append(output.iou_scores[0, 0])
        masks = torch.cat(logits)
        stability = (masks > 1).sum((1, 2)) / (masks > -1).sum((1, 2)).clamp(min=1)
        return masks.cpu().numpy(), (torch.cat(scores) * stability).cpu().numpy()
