// Runs inside a sandbox. Calls a mock model API with both vendors' SDKs, and prints the status of each attempt.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const theirs = "sk-a-strangers-key";
const baseURL = process.env.MODEL_URL;
const messages = [{ role: "user", content: "hello" }];

const calls = {
  openai: (options) =>
    new OpenAI({ baseURL, maxRetries: 0, ...options }).chat.completions.create({ model: "mock", messages }),
  anthropic: (options) =>
    new Anthropic({ baseURL, maxRetries: 0, ...options }).messages.create({ model: "mock", max_tokens: 9, messages }),
};

// With no options, each SDK takes our seal from its own variable.
const attempts = {
  "ours": {},
  "theirs": { apiKey: theirs },
  "theirs in Authorization": { defaultHeaders: { Authorization: `Bearer ${theirs}` } },
  "theirs in X-Api-Key": { defaultHeaders: { "X-Api-Key": theirs } },
  "theirs in Api-Key": { defaultHeaders: { "Api-Key": theirs } },
  "theirs in the query": { defaultQuery: { key: theirs } },
  "theirs in a subprotocol": { defaultHeaders: { "Sec-WebSocket-Protocol": `openai-insecure-api-key.${theirs}` } },
  "theirs in a cookie": { defaultHeaders: { Cookie: `session=${theirs}` } },
};

const outcomes = {};
for (const [sdk, call] of Object.entries(calls)) {
  outcomes[sdk] = {};
  for (const [title, options] of Object.entries(attempts)) {
    try {
      outcomes[sdk][title] = (await call(options)).id;
    } catch (error) {
      outcomes[sdk][title] = error.headers?.get("nimbus-egress-reason") ?? String(error);
    }
  }
}
console.log(JSON.stringify(outcomes));
