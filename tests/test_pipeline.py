import logging

from tests.datasets import make_product_tensor
from tests.helpers import complete_quietly


def test_pipeline_logs_stages_and_decisions_in_order(caplog):
    with caplog.at_level(logging.INFO, "bayestc"):
        result = complete_quietly(make_product_tensor(), "kronecker")
    stages = ["Holding", "Eliminated", "Calibrating", "Selected", "Sampling"]
    first_words = dict.fromkeys(message.split()[0] for message in caplog.messages)
    assert [word for word in first_words if word in stages] == stages
    (selection_message,) = (message for message in caplog.messages if message.startswith("Selected"))
    assert f"transform {result.bayestc.settings['transform']}" in selection_message
