import pytest

from gap_edge.errors import InputError
from gap_edge.photos import Preprocessing
from gap_edge.userfiles.preprocessing import changed, read_preprocessing

DEFAULTS = Preprocessing(resize=256, interpolation="bicubic")


@pytest.mark.parametrize(
    "text",
    [
        '{"size": [96, 128], "fit": "pad", "mean": [0.5, 0.4, 0.2], "std": 0.5, "channels": "bgr"}',
        "size: [96, 128]\nfit: pad\nmean: 0.5 0.4 0.2\nstd: 0.5\nchannels: bgr\n",
        '[preprocess]\nheight = 96\nwidth = 128\nfit = "pad"  # as trained\n'
        'mean = [\n  0.5,\n  0.4,\n  0.2,\n]\nstd = 0.5\nchannels = "BGR"\n',
        "---\ninput_size: (3, 96, 128)\nmode: letterbox\nmean:\n  - 0.5\n  - 0.4\n  - 0.2\n"
        "std: 0.5\nchannel_order: BGR\n",
        "\ufeffSetting;Value\r\nSize;96;128\r\nFit;Pad\r\nMean;0,5;0,4;0,2\r\nStd;0,5;;\r\n"
        "Channel order;BGR;;\r\n",
        "preprocess:\n  size: {height: 96, width: 128}\n  fit: pad\n  mean: [0.5, 0.4, 0.2]\n"
        "  std: 0.5\n  channels: bgr\n",
        "[preprocess]\nsize = 96, 128\nfit = pad\nmean = 0.5 0.4 0.2\nstd = 0.5\nchannels = bgr\n",
        "size 96,128\nfit pad\nmean 127.5,102,51\nstd 127.5\nchannel order bgr\n",
    ],
)
def test_every_form_gives_the_same_settings(saved, text):
    assert changed(DEFAULTS, read_preprocessing(saved(text))) == Preprocessing(
        (96, 128), "pad", None, "bicubic", (0.5, 0.4, 0.2), (0.5, 0.5, 0.5), "bgr"
    )


@pytest.mark.parametrize(
    ("text", "geometry"),
    [
        ("interpolation: InterpolationMode.BILINEAR", ((224, 224), "crop", 256)),
        ("size: 128x128 px", ((128, 128), "crop", None)),
        ("fit: stretch", ((224, 224), "stretch", None)),
        ("resize: 232", ((224, 224), "crop", 232)),
        ("resize: [256, 256]", ((224, 224), "stretch", (256, 256))),
        ("resize: 160\ncrop: 128", ((128, 128), "crop", 160)),
    ],
)
def test_what_is_not_stated_keeps_its_default(saved, text, geometry):
    settings = changed(DEFAULTS, read_preprocessing(saved(text)))
    assert (settings.size, settings.fit, settings.resize) == geometry
    assert (settings.mean, settings.std) == (DEFAULTS.mean, DEFAULTS.std)


def test_grey_keeps_the_number_of_channels_that_the_model_takes(saved):
    settings = changed(
        DEFAULTS, read_preprocessing(saved("channels: grayscale\nmean: 0.5\nstd: 0.5"))
    )
    assert (settings.channels, settings.shape) == ("grey", (3, 224, 224))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size: 640x480", "width or its height first"),
        ("size: 22.5", "whole number"),
        ("size: large", "in numbers"),
        ("size: 100000", "from 1 to 2048"),
        ("height: 96", "both height and width"),
        ("sise: 224", "'sise' is no setting"),
        ("size: 224\ninput_size: 256", "given twice"),
        ("fit: zoom", "stretch, crop, pad"),
        ("mean: 0.5 0.5", "2 numbers"),
        ("mean: 124 116 104", "same scale"),
        ("mean: 0.5\nstd: 58", "same scale"),
        ("mean: nan", "in numbers"),
        ("std: 0", "must be a number"),
        ("[224, 224]", "no setting"),
        ("size: 224\nsize: 256", "listed 2 times"),
    ],
)
def test_a_faulty_or_ambiguous_file_names_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        changed(DEFAULTS, read_preprocessing(saved(text)))
