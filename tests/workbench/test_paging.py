import graphkit as gk
from graphkit.workbench.paging import PAGE_ROWS, Column, Table
from graphkit.workbench.tabs import TABLES
from tests.workbench.helpers import Browser, chain


def table_of(count, seen=None):
    def name(number):
        if seen is not None:
            seen.append(number)
        return f"Layer{number}"

    columns = [Column("name", name), Column("third", lambda number: number // 3 if number % 3 == 0 else None)]
    return Table(range(count), columns, item=lambda number: f"n{number}", about=lambda number: (number,))


def names(page):
    return [row["cells"][0] for row in page["rows"]]


def test_a_page_reads_only_its_own_rows():
    seen = []
    page = table_of(100_000, seen).page(start=70_010)
    assert (page["start"], page["total"]) == (70_000, 100_000)
    assert seen == list(range(70_000, 70_000 + PAGE_ROWS))


def test_sorting_is_natural_and_leaves_empty_cells_last():
    table = table_of(12)
    assert names(table.page(sort=0, descending=True))[:4] == ["Layer11", "Layer10", "Layer9", "Layer8"]
    assert names(table.page(sort=1))[:5] == ["Layer0", "Layer3", "Layer6", "Layer9", "Layer1"]
    assert names(table.page(sort=1, descending=True))[:5] == ["Layer9", "Layer6", "Layer3", "Layer0", "Layer1"]


def test_a_filter_needs_every_word_in_any_case_and_any_column():
    page = table_of(100_000).page(query="LAYER9999 33333", sort=0)
    assert (names(page), page["matching"]) == (["Layer99999"], 1)


def test_a_start_past_the_end_gives_the_last_page():
    assert names(table_of(51).page(start=5000)) == ["Layer50"]
    assert table_of(51).page(start=50, query="nothing")["rows"] == []


def test_following_turns_to_the_selected_row():
    table = table_of(1000)
    assert table.page(selected=777)["start"] == 0
    page = table.page(selected=777, follow=True)
    assert [row["item"] for row in page["rows"] if row["selected"]] == ["n777"]


def test_a_table_is_one_function_and_its_rows_select_what_they_stand_for(monkeypatch):
    def operators(session):
        nodes = list(session.analysis.wiring.nodes())
        return Table(nodes, [Column("Node", lambda node: node.handle), Column("Operator", lambda node: node.op)])

    monkeypatch.setitem(TABLES, "operators", operators)
    browser = Browser(gk.inspect(chain(2)))
    item = browser.select("n1")["id"]
    last = browser.ask("table", name="operators")["rows"][-1]
    assert last == {"item": item, "cells": ["n1", "Relu"], "selected": True}
