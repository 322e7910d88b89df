"""Mock model APIs. Each asks for one shell command, and says DONE once it has the output."""

import json

DONE = "all-done"


def events(*items):
    for item in items:
        name = f"event: {item['type']}\n" if "type" in item else ""
        yield f"{name}data: {json.dumps(item)}\n\n".encode()


def anthropic(handler, script):
    request = json.loads(handler.body)
    tools = {tool["name"].lower(): tool["name"] for tool in request.get("tools", [])}
    if "bash" in tools and b'"tool_result"' not in handler.body:
        block = {"type": "tool_use", "id": "toolu_1", "name": tools["bash"], "input": {}}
        arguments = json.dumps({"command": script, "description": "Edit"})
        delta, reason = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, reason = {"type": "text_delta", "text": DONE}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(handler.server.requests)}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    handler.stream(
        events(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        )
    )


def openai(handler, script):
    if handler.command == "GET":
        return handler.reply("no WebSockets here", 426)
    is_opencode = b'"name":"bash"' in handler.body
    if b'"function_call_output"' in handler.body or b'"tools"' not in handler.body:
        content = [{"type": "output_text", "text": DONE}]
        item = {"type": "message", "role": "assistant", "id": "msg_1", "content": content}
    else:
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command"}
        item |= {"id": "fc_1", "status": "completed"}
        item["arguments"] = json.dumps({"cmd": script, "login": False})
        if is_opencode:
            arguments = json.dumps({"command": script, "description": "Edit"})
            item |= {"name": "bash", "arguments": arguments}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    response = {"id": "resp_1", "created_at": 1, "model": "mock", "usage": usage}
    text = {"type": "response.output_text.delta", "item_id": "msg_1", "delta": DONE}
    handler.stream(
        events(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            *([text] if "content" in item else []),
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response},
        )
    )


def gemini(handler, script, wrap=lambda reply: reply):
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": script}}}
    if b'"functionResponse"' in handler.body:
        part = {"text": DONE}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    handler.stream(events(wrap({"candidates": [candidate]})))


def code_assist(handler, script):
    if "streamGenerateContent" in handler.path:
        return gemini(handler, script, lambda reply: {"response": reply})
    tier = {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"}
    handler.reply(json.dumps(tier if "loadCodeAssist" in handler.path else {}))


def serve(web, script):
    web.routes["/v1/messages"] = lambda handler: anthropic(handler, script)
    web.routes["/v1/models"] = lambda handler: handler.reply('{"models": []}')
    web.routes["/v1/responses"] = lambda handler: openai(handler, script)
    web.routes["/v1beta/models/"] = lambda handler: gemini(handler, script)


def serve_subscribers(web, script):
    web.routes["/backend-api/codex/responses"] = lambda handler: openai(handler, script)
    workspace = {"id": "id-me", "workspace_backend_origin": "https://chatgpt.com"}
    accounts = json.dumps({"accounts": [workspace | {"account_routing_override": "NO_CONSTRAINT"}]})
    web.routes["/backend-api/wham/accounts/check"] = lambda handler: handler.reply(accounts)
    web.routes["/backend-api/"] = lambda handler: handler.reply("{}", 404)
    web.routes["/v1internal"] = lambda handler: code_assist(handler, script)
