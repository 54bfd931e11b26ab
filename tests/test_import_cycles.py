"""import-linter orders the packages. This covers the modules within them, and imports made only for types."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other():
    graph = grimp.build_graph("fairgate", cache_dir=None)
    assert {"fairgate.storage.ledger", "fairgate.flows.retrain"} <= graph.modules
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Its error names the modules of a cycle.
