// Uses the API through the types that openapi-typescript makes from its OpenAPI document, and prints what it saw.
// The test generates ./schema.d.ts beside a copy of this file, and compiles both strictly.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

declare const process: { argv: string[] };
const [baseUrl, token] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

function must<T>(answer: { data?: T; error?: components["schemas"]["ErrorModel"] }): T {
  if (answer.error) throw new Error(answer.error.detail);
  return answer.data as T;
}

let cursor: string | undefined;
do {
  const page = must(await api.GET("/requests", { params: { query: { limit: 1, cursor } } }));
  for (const request of page.items) console.log("request", request.tool, request.state, request.agentName);
  cursor = page.next;
} while (cursor);

const consent = must(await api.GET("/ledger")).items[0];
console.log("consent", consent.userName, consent.consent?.validity);
console.log("held", must(await api.GET("/insights", { params: { query: { period: "24h" } } })).total.held);

const grant = must(await api.GET("/grants")).items[0];
const revoked = await api.POST("/grants/{id}/revoke", { params: { path: { id: grant.id } }, body: { reason: "a drill" } });
console.log("revoke", revoked.response.status);
const again = await api.POST("/grants/{id}/revoke", { params: { path: { id: grant.id } } });
console.log("again", again.error?.status, again.error?.detail);

const apply = async (file: string) =>
  must(await api.POST("/apply", { body: file, bodySerializer: (text) => text, headers: { "Content-Type": "application/yaml" } }));
const file = must(await api.GET("/export", { parseAs: "text" }));
console.log("same", (await apply(file)).outcome);
const looser = await apply(file.replace("args.amount > 1000", "args.amount > 9000"));
console.log("looser", looser.outcome, looser.changes[0].name, looser.referral?.url);

const pauses = must(await api.POST("/pause", { body: { server: "payments", reason: "a drill" } }));
console.log("paused", pauses.items[0].server, pauses.items[0].by);
