# An example project. It needs no API key, because its agent is a few rules and not a model.
# Paths are relative to this file. ${NAME} is filled from the environment, or from .env.
version: 1
suites: suites/*.yaml

environments:
  example:
    targets:
      # A function, which evald calls in a child process.
      calculator: {type: python, object: "example_agent:answer"}

  # Your own agent belongs in a place where tests may do anything:
  # staging:
  #   ready_url: http://staging:7777/health
  #   targets:
  #     assistant: {type: agentos, url: "http://staging:7777", agent: assistant, token: "${OS_SECURITY_KEY}"}
  #     support: {type: http, url: "http://staging:8000/run"}

# `criteria` and `expected_output` are graded by a model, on any OpenAI-compatible server:
# judge: {model: gpt-5-mini, api_key: "${OPENAI_API_KEY}"}

# Who hears when cases start to fail, and when they recover. `evald notify-test` tries them.
# notify:
#   - {name: ops, type: webhook, url: "${HOOK_URL}", secret: "${HOOK_SECRET}"}
#   - {name: chat, type: slack, url: "${SLACK_URL}"}
