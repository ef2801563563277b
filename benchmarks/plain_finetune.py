"""Fine-tune a whole timm classifier the way a user would, with no label smoothing."""

from collections.abc import Sequence

import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.transforms import v2

SIZE = 96
BATCH_SIZE = 32
EPOCHS = 3
LEAST_STEPS = 40
RATE = 5e-4


def finetune(
    arch: str, images: Sequence[Image.Image], labels: torch.Tensor, classes: int
) -> torch.nn.Module:
    load = v2.Compose([v2.Resize((SIZE, SIZE)), v2.PILToTensor()])
    pixels = torch.stack([load(image) for image in images])
    prepare = v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    model = timm.create_model(arch, pretrained=True, num_classes=classes).train()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    steps = max(EPOCHS * len(labels) // BATCH_SIZE, LEAST_STEPS)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for rows in torch.randint(len(labels), (steps, BATCH_SIZE)):
        logits = model(prepare(pixels[rows]).contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        F.cross_entropy(logits, labels[rows]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()
