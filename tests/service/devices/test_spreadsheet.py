import pytest

from service.core.errors import ServiceError
from service.fleet.spreadsheet import FIXED_COLUMNS, Sheet

CLEAN = 'name,tags,site\n007,"eu;beta",Zürich\npump 2,,"Austin, TX"\n'
EXPECTED = [("007", ["beta", "eu"], {"site": "Zürich"}), ("pump 2", [], {"site": "Austin, TX"})]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.replace("ü", "u\u0308").encode(),
        "Name\tTags\tSite\n007\teu, beta\tZürich\npump 2\t\tAustin, TX\n".encode("utf-16"),
        'sep=;\nSite ;ID;Tags;\nZürich;="007";"eu;beta";\n;;;\nAustin, TX; pump 2 \n'.encode(),
        f"Pumps, March\nName,Jo\n\n{CLEAN}\n   \n,,\n".encode(),
        f"```csv\n{CLEAN}```\n".encode(),
        f"{CLEAN}007,beta|eu,Zürich".encode(),
    ],
)
def test_files_as_spreadsheets_save_them(data):
    assert [(d.name, d.tags, d.attributes) for d in Sheet(data).devices()] == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "heading `name`"),
        ("PK\x03\x04", "workbook"),
        ("name,site,Site\na,b,c", "two columns"),
        ("name\na\n3.59E+14", "line 3: the spreadsheet rounded"),
        ("name,site\na,x\na,y", "line 3: a is also on line 2"),
        ("name,site\n,x", "line 2: the device has no name"),
        ("name,site\na,x,y", "without a heading"),
        ("name,site\na,#N/A", "#N/A"),
        ("name,n\na,1\nTotal,1", "line 3"),
        ("name,tags\na,eu\n\nb,serial,lab", "line 4: .*without a heading"),
        ("Device,Pump\nname,tags\na,eu", "line 2: `name` does not look like a device"),
        ("Device\nserial;site\na;x", "line 2: .*without a heading"),
        (f"{','.join(FIXED_COLUMNS)}\n3.59E+14,,,,,,no", "line 2: the spreadsheet rounded"),
        (f"{','.join(FIXED_COLUMNS)}\na,,,,,,no\nTotal,1,,,,,", "line 3: `Total`"),
        ("name\na/b", "not allowed"),
        ('name,tags\na,"eu\nb,us\nc,us\n', "line 2: .*quote"),
    ],
)
def test_ambiguous_files_are_refused_with_the_line(text, words):
    with pytest.raises(ServiceError, match=words):
        Sheet(text.encode()).devices()


@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
@pytest.mark.parametrize("word", ["serial", "name", "id", "device"])
def test_a_tag_that_could_be_a_heading_is_a_tag(word, line_end):
    rows = "name,tags", f"door-1,eu;{word};lab", "door-2,eu;usb;lab", "door-3,us;wifi;prod"
    found = {d.name: set(d.tags) for d in Sheet(line_end.join(rows).encode()).devices()}
    assert found == {
        "door-1": {"eu", word, "lab"},
        "door-2": {"eu", "usb", "lab"},
        "door-3": {"us", "wifi", "prod"},
    }
