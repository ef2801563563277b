import pytest

from gap_edge.errors import InputError
from gap_edge.userfiles import read_prior

CLASSES = ["mug", "back_pack", "pen", "room 12", "room 14", "3", "7", "total"]


@pytest.mark.parametrize(
    "text",
    [
        "mug,3\nback pack,1\n",
        "\ufeffclass;weight\r\nmug;0,75\r\nback pack;0,25\r\n;\r\n",
        "mug\t0.75\nback pack\t.25\n",
        "mug: 75%\nback pack: 25 %\n",
        "- mug: 3/4\n- back pack: 1/4\n",
        "mug = 3\nback pack = 1\n",
        "mug        3\nback pack  1\n",
        "      3 mug\n      1 back pack\n",
        "Seen in May\n\nLabel,Share (%)\nmug,75\nback pack,25\n",
        ",class,count,note\n0,mug,30,red\n1,back pack,10,worn\n",
        "class,count\n,-\nmug,30\nback pack,10\n",
        "class,count,note\nmug,30,red\nback pack,10,\n",
        "| class | share |\n| --- | --- |\n| mug | 3 |\n| back pack | 1 |\n",
        'sep=,\n"mug","1,500,000"\n"back pack","500,000"\n',
        "mug;1 500\nback pack;500\n",
        "mug;1.500,0\nback pack;500\n",
        "mug: 3, back pack: 1",
        '{"mug": 1.125, "back pack": 0.375}',
        '{"prior": {"mug": "75%", "back pack": "25%"}}',
        '[["mug", 3], ["back pack", 1]]',
        '[{"weight": 3, "class": "mug"}, {"weight": 1, "class": "back pack"}]',
    ],
)
def test_every_form_gives_the_same_shares(saved, text):
    assert read_prior(saved(text), CLASSES) == pytest.approx({"mug": 0.75, "back pack": 0.25})


@pytest.mark.parametrize(
    "text",
    [
        "mug\npen\n",
        "mug, pen",
        "Classes\nmug\npen",
        "What we see:\n- mug\n- pen",
        "Things on the desk\nmug\npen",
        '["mug", "pen"]',
        "index,name\n0,mug\n1,pen\n",
        "SignName;ClassId\nmug;4\npen;9\n",
        ",class\n0,mug\n1,pen\n",
        "classes = ('mug', 'pen')",
    ],
)
def test_names_alone_share_equally(saved, text):
    assert read_prior(saved(text), CLASSES) == {"mug": 0.5, "pen": 0.5}


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("room 12\nroom 14\n", {"room 12": 0.5, "room 14": 0.5}),
        ("room 12\nmug\n", {"room 12": 0.5, "mug": 0.5}),
        ("room 12 3\nroom 14 1\n", {"room 12": 0.75, "room 14": 0.25}),
        ("3\n7\n", {"3": 0.5, "7": 0.5}),
        ("3,1\n7,3\n", {"3": 0.25, "7": 0.75}),
        ("mug 0,75\npen 0,25\n", {"mug": 0.75, "pen": 0.25}),
        ("Kitchen\nmug,3\npen,1\n", {"mug": 0.75, "pen": 0.25}),
        ("mug,3\npen,1\nSum,4\n", {"mug": 0.75, "pen": 0.25}),
        ("mug,1\ntotal,1\n", {"mug": 0.5, "total": 0.5}),
        ("mug,1\npen,0\n", {"mug": 1, "pen": 0}),
        ("class,weight\nmug,0\npen,1\n", {"mug": 0, "pen": 1}),
        ("id,name,count\n0,mug,1\n1,pen,3\n", {"mug": 0.25, "pen": 0.75}),
        ("mug,5", {"mug": 1}),
        ("mug", {"mug": 1}),
    ],
)
def test_the_models_classes_settle_what_is_a_name(saved, text, shares):
    assert read_prior(saved(text), CLASSES) == shares


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mug\npen,3\nback_pack,1\n", "'mug' has the weight ''"),
        ("mugs\npen,3\nback_pack,1\n", "Is 'mugs' meant to be 'mug'"),
        ("mug,3\npen,often\n", "'pen' has the weight 'often'"),
        ("mug,3\npen,nan\n", "'pen' has the weight 'nan'"),
        ("mug;1,234\npen;56\n", "1,234 of 'mug' could be a decimal or thousands"),
        ("mug,50%\npen,0.5\n", "percentage"),
        ("mug,3\npen,-1\n", "0 or more"),
        ("mug,0\npen,0\n", "no class has a weight above 0"),
        ("mug,3\nmug,1\n", "listed 2 times"),
        ("0.25\n0.75\n", "no class names"),
        ("3,7", r"could mean \{'3': 0.5, '7': 0.5\} or \{'3': 1.0\}"),
        ('{"mug": NaN, "pen": 1}', "0 or more"),
        ('{"mug": true, "pen": 1}', "0 or more"),
        ("[0.5, 0.5]", "no class names"),
        ("0,mug\n1,pen\n", "could mean .*0.5.* or .*'mug': 0.0.*'class,weight'"),
        ("1 mug\n2 pen\n", "could mean"),
        ('{"mug": 0, "back_pack": 1, "pen": 2}', "could mean"),
        ("mug,3,10\npen,1,20\n", "could mean"),
        ("mug,3\npen,1\nSum,9\n", "not the sum"),
        ("Kitchen\nmug\npen\n", "no class named 'Kitchen'"),
    ],
)
def test_a_faulty_or_ambiguous_prior_names_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_prior(saved(text), CLASSES)
