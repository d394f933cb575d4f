"""The imports between the built-in features, against what each declares."""

import grimp

from tests.support.catalogs import FEATURES

PREFIX = "counterfoil.features."


def test_a_feature_imports_only_the_packages_that_it_requires():
    graph = grimp.build_graph("counterfoil", cache_dir=None)

    illegal_imports = [
        f"{module} -> {imported}"
        for name, feature in FEATURES.by_name.items()
        for module in [PREFIX + name, *graph.find_descendants(PREFIX + name)]
        for imported in graph.find_modules_directly_imported_by(module)
        if imported.startswith(PREFIX)
        and imported.split(".")[2] != name
        and imported.removeprefix(PREFIX) not in feature.requires
    ]

    assert illegal_imports == []
