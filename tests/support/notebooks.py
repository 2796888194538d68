"""Runs a whole notebook. Apart from `kernel`, since importing nbclient can take seconds."""

from nbclient import NotebookClient


def execute(notebook, folder):
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(folder)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    outputs = [output for output in outputs if output.output_type != "error"]  # of a cell that is meant to fail
    return "\n".join(output.get("text") or output["data"]["text/plain"] for output in outputs)
