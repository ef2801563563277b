"""Fine-tune a torchvision classifier the way a user would, with nothing from gap-edge.

    python -m benchmarks.plain_finetune resnet18 office31/amazon resnet18.pt

Writes a bare state dict and, beside it, the class names. There is no bottleneck and no label
smoothing, so the result stands in for a checkpoint that gap-edge did not train.
"""

from pathlib import Path

import click
import timm
import torch
import torchvision
from torchvision import transforms

# timm's ImageNet weights for the same layers, so that the benchmarks need one model hub only.
PRETRAINED = {
    "resnet18": "resnet18.tv_in1k",
    "mobilenet_v3_large": "mobilenetv3_large_100.ra_in1k",
}
BATCH_SIZE = 32


def pretrained(arch: str, classes: int) -> torch.nn.Module:
    model: torch.nn.Module = torchvision.models.get_model(arch, num_classes=classes)
    donor = timm.create_model(PRETRAINED[arch], pretrained=True, num_classes=classes)
    pairs = zip(model.state_dict().items(), donor.state_dict().values(), strict=True)
    model.load_state_dict({name: theirs.reshape(ours.shape) for (name, ours), theirs in pairs})
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.1  # MobileNetV3's 0.01 would not settle in so few steps
    return model


@click.command(help=__doc__)
@click.argument("arch", type=click.Choice(list(PRETRAINED)))
@click.argument("images", type=click.Path(exists=True, file_okay=False))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--epochs", default=2, show_default=True)
def main(arch: str, images: str, out: Path, epochs: int) -> None:
    torch.manual_seed(0)
    augment = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.RandomCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    dataset = torchvision.datasets.ImageFolder(images, augment)
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, drop_last=True)
    model = pretrained(arch, len(dataset.classes)).train()
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.01, total_steps=epochs * len(loader), cycle_momentum=False
    )
    for epoch in range(epochs):
        right = 0
        for batch, labels in loader:
            logits = model(batch.contiguous(memory_format=torch.channels_last))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
            schedule.step()
            right += int((logits.argmax(1) == labels).sum())
        click.echo(f"epoch {epoch + 1}: training accuracy {right / (len(loader) * BATCH_SIZE):.3f}")
    torch.save(model.state_dict(), out)
    out.with_suffix(".txt").write_text("\n".join(dataset.classes) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
