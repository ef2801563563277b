"""The two small extractors that the paper trains from scratch."""

from torch import nn

from gap_edge.photos import Preprocessing


def lenet() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(20, 50, 5), nn.Dropout2d(0.5), nn.MaxPool2d(2), nn.ReLU()),
        nn.Flatten(),
    )


def dtn() -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs, dropout in ((3, 64, 0.1), (64, 128, 0.3), (128, 256, 0.5)):
        convolution = nn.Conv2d(inputs, outputs, 5, stride=2, padding=2)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.Dropout2d(dropout), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten())


DIGIT_NETS = {"lenet": lenet, "dtn": dtn}
DIGIT_PREPROCESSING = {
    "lenet": Preprocessing(size=(28, 28), fit="stretch", mean=(0.5,), std=(0.5,), channels="grey"),
    "dtn": Preprocessing(size=(32, 32), fit="stretch", mean=(0.5,) * 3, std=(0.5,) * 3),
}
