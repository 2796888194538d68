"""Readings of a change. They run nothing: `judge/analyses/` decides what to run, and what blocks.

Shared by all:

    code          a changed Python file: what the change wrote, and edits of it
    suspects      Suspect, Edit and `path:line` places
    task          what the task asks for
    nodes         small questions about syntax trees
    values, comments, project, changed_part

By analysis, starting with the module that it calls:

    broken_syntax      compiling, damage, unbound
    cosmetic           differences
    counted_calls      state
    dependencies       dependencies, new_imports, stand_ins, manifests
    dropped_code       losses, definitions, intent, placeholders, remains
    equals_anything    wildcards
    fitted_answers     fitted, special_cases, peeking, visible_tests, examples, fitting
    hollow_tests       vacuity
    patched_runner     patching
    silenced_checks    suppressions
    swallowed_errors   fallbacks, made_up
    test_detection     detection
"""
