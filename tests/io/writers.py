"""Networks and tables saved by other libraries, or by hand where there is none."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import networkx as nx
import pandas as pd
import pyreadstat
import xlwt

SEPARATORS = [",", ";", "\t", "|"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
LINE_ENDS = ["\n", "\r\n", "\r"]


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("data.txt", data)
    return archive.getvalue()


PACKINGS = [bytes, gzip.compress, bz2.compress, lzma.compress, zipped]


def dialect(rows, separator, encoding, line_end, quote_all=False, title=False, gaps=False):
    """Rows as bytes. After semicolons, numbers have decimal commas."""
    mark = "," if separator == ";" else "."
    rows = [[str(c).replace(".", mark) if isinstance(c, float) else c for c in r] for r in rows]
    if gaps:
        rows = [[*row[:1], "", *row[1:], ""] for row in rows]
        rows.insert(2, [""] * len(rows[0]))
    if title:
        rows = [["Wave 3 of the survey"], [], *rows]
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(rows)
    try:
        return text.getvalue().encode(encoding)
    except UnicodeEncodeError:
        return text.getvalue().encode()


def edge_frame(graph):
    frame = nx.to_pandas_edgelist(graph)
    frame["Type"] = "Directed" if graph.is_directed() else "Undirected"
    return frame.rename(columns=str.title)


def gephi_pair(graph, path):
    edge_frame(graph).to_csv(path.with_name("net [Edges].csv"), index=False)
    nodes = pd.DataFrame({"Id": list(graph), "Label": list(graph)})
    nodes.to_csv(path.with_name("net [Nodes].csv"), index=False)
    return path.with_name("net [Edges].csv")


def workbook(graph, path):
    with pd.ExcelWriter(path.with_suffix(".xlsx")) as book:
        pd.DataFrame({"id": list(graph)}).to_excel(book, sheet_name="Nodes", index=False)
        edge_frame(graph).to_excel(book, sheet_name="Edges", index=False, startrow=1, startcol=1)
    return path.with_suffix(".xlsx")


def pajek(graph, path):
    number = {node: k for k, node in enumerate(graph, 1)}
    lines = [f"*Vertices {len(graph)}", *(f'{k} "{node}"' for node, k in number.items())]
    lines.append("*Arcs" if graph.is_directed() else "*Arcs\n*Edges")
    lines += [f"{number[a]} {number[b]} {w}" for a, b, w in graph.edges(data="weight")]
    path.write_text("\r\n".join(lines), encoding="utf-8")


def dl_matrix(graph, path):
    lines = [f"DL N={len(graph)}", "FORMAT = FULLMATRIX DIAGONAL PRESENT", "LABELS:"]
    lines += [*(f'"{node}"' for node in graph), "DATA:"]
    lines += [" ".join(map(str, row)) for row in nx.to_numpy_array(graph)]
    path.write_text("\n".join(lines), encoding="utf-8")


def dl_edges(graph, path):
    lines = [f"dl n = {len(graph)} format = edgelist1", "labels embedded:", "data:"]
    lines += [f'"{node}"' for node in graph]
    lines += [f'"{a}" "{b}" {w}' for a, b, w in graph.edges(data="weight")]
    path.write_text("\n".join(lines), encoding="utf-8")


def node_link(graph, path):
    path.with_suffix(".json").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    return path.with_suffix(".json")


# Each keeps ids, weights and isolates, and returns the path if it is not the one given.
NETWORK_FORMATS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "pajek": pajek,
    "dl matrix": dl_matrix,
    "dl edges": dl_edges,
    "node-link": node_link,
    "gephi pair": gephi_pair,
    "workbook": workbook,
    "matrix": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
    "matrix from R": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(
        path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
}


def old_excel(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("people")
    for row, cells in enumerate([list(frame), *frame.astype(object).to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            if not pd.isna(cell):
                sheet.write(row, column, cell)
    book.save(path)


TABLE_FORMATS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "xls": old_excel,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}
