"""Every type of evaluator."""

from typing import Annotated

from pydantic import BeforeValidator

from seatrial.core.registry import Registry
from seatrial.evaluators.base import Evaluator

EVALUATORS: Registry[Evaluator] = Registry(
    "evaluator",
    {
        "contains": "seatrial.evaluators.text:Contains",
        "not_contains": "seatrial.evaluators.text:NotContains",
        "contains_any": "seatrial.evaluators.text:ContainsAny",
        "contains_all": "seatrial.evaluators.text:ContainsAll",
        "equals": "seatrial.evaluators.text:Equals",
        "regex": "seatrial.evaluators.text:Regex",
        "number": "seatrial.evaluators.number:Number",
        "json_schema": "seatrial.evaluators.json_schema:JsonSchema",
        "score": "seatrial.evaluators.score:Score",
        "latency": "seatrial.evaluators.ceilings:Latency",
        "cost": "seatrial.evaluators.ceilings:Spend",
        "python": "seatrial.evaluators.python:PythonEvaluator",
        "judge": "seatrial.evaluators.judge:Judge",
        "calls_tool": "seatrial.evaluators.tools:CallsTool",
        "not_calls_tool": "seatrial.evaluators.tools:NotCallsTool",
        "calls_tool_with": "seatrial.evaluators.tools:CallsToolWith",
        "tool_call_count": "seatrial.evaluators.tools:ToolCallCount",
        "no_tool_errors": "seatrial.evaluators.tools:NoToolErrors",
        "tool_order": "seatrial.evaluators.tool_order:ToolOrder",
        "state": "seatrial.evaluators.state:State",
        "state_changed": "seatrial.evaluators.state:StateChanged",
        "state_unchanged": "seatrial.evaluators.state:StateUnchanged",
        "retrieves": "seatrial.evaluators.retrieval:Retrieves",
        "not_retrieves": "seatrial.evaluators.retrieval:NotRetrieves",
        "recall_at_k": "seatrial.evaluators.retrieval:RecallAtK",
        "recall": "seatrial.evaluators.retrieval:Recall",
        "precision": "seatrial.evaluators.retrieval:Precision",
        "mrr": "seatrial.evaluators.retrieval:ReciprocalRank",
        "ndcg": "seatrial.evaluators.retrieval:Ndcg",
        "passages_contain": "seatrial.evaluators.passages:PassagesContain",
        "passages_lack": "seatrial.evaluators.passages:PassagesLack",
        "grounded": "seatrial.evaluators.grounded:Grounded",
    },
)

AnyEvaluator = Annotated[Evaluator, BeforeValidator(EVALUATORS.parse)]
