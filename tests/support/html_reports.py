"""Parsing of HTML reports."""

import re
from xml.etree import ElementTree

import numpy as np
import shapely

from clp.report.html.page import render_page
from clp.report.html.search import read_search_script


def parse_report(subject):
    """Parse the report of `subject`, without its one constant script, as XML, in which every element must be closed."""
    page = render_page(subject).replace(f"<script>{read_search_script()}</script>", "", 1)
    return ElementTree.fromstring(re.sub(r"<(meta|input) [^>]*>", "", page))


def list_table_cells(root, section):
    rows = root.findall(f".//section[@id='{section}']//tbody/tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def parse_areas(root):
    """Return the area that the map fills for each cluster name, as a shape in pixels under the even-odd rule."""
    [layer] = (group for group in root.iter("g") if group.get("class", "").startswith("areas"))
    scale = float(re.fullmatch(r"scale\((.*)\)", layer.get("transform"))[1])
    areas = {}
    for path in layer:
        area = shapely.Polygon()
        for ring in path.get("d").split("z")[:-1]:
            vertices = np.array(re.findall(r"-?\d+", ring), float).reshape(-1, 2).cumsum(axis=0) * scale
            area ^= shapely.make_valid(shapely.Polygon(vertices), method="structure")
        areas[path.findtext("title")] = area
    return areas
