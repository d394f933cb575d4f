// The end of a month: businesses attest, look at what they made, and prepare bundles.
// Run it with `python -m benchmarks.attestations --k6 k6`, which makes the server and the owners.
import { check } from "k6";
import execution from "k6/execution";
import http from "k6/http";

const OWNERS = JSON.parse(__ENV.OWNERS);
const RECORDS = 100;
const PEAK_PER_SECOND = 40;
const quarter = `${Number(__ENV.SECONDS) * 250}ms`;

export const options = {
  scenarios: {
    peak: {
      executor: "ramping-arrival-rate",
      startRate: 5,
      preAllocatedVUs: 100,
      gracefulStop: "3s",
      stages: [PEAK_PER_SECOND, PEAK_PER_SECOND, PEAK_PER_SECOND, 5].map((target) => ({
        target,
        duration: quarter,
      })),
    },
  },
  thresholds: {
    checks: ["rate==1"],
    dropped_iterations: ["count==0"],
    http_req_failed: ["rate==0"],
    "http_req_duration{name:attest}": ["p(95)<300"],
    "http_req_duration{name:detail}": ["p(95)<100"],
    "http_req_duration{name:proof}": ["p(95)<100"],
    "http_req_duration{name:list}": ["p(95)<300"],
    // A bundle waits for the next checkpoint.
    "http_req_duration{name:bundle}": ["p(95)<1500"],
  },
};

export default function () {
  const turn = execution.scenario.iterationInTest;
  const [token, business] = OWNERS[turn % OWNERS.length];
  const month = Math.floor(turn / OWNERS.length);
  const period = new Date(Date.UTC(1980, month)).toISOString().slice(0, 7);
  const headers = { Authorization: `Bearer ${token}`, "x-business-id": business };

  function call(name, path, body) {
    const url = `${__ENV.API}/attestations${path}`;
    const params = { headers, tags: { name } };
    return (body ? http.post(url, JSON.stringify(body), params) : http.get(url, params)).json("data");
  }

  const records = Array.from({ length: RECORDS }, (_, n) => ({
    id: `sale-${n}`,
    date: `${period}-15`,
    amount: "12.50",
    currency: "USD",
  }));
  const made = call("attest", "", { period, records });
  if (!check(made, { "the total is right": (it) => it?.totals[0].net === "1250.00" })) return;
  check(call("detail", `/${made.id}`), { "it is live": (it) => it?.standing === "LIVE" });
  check(call("proof", `/${made.id}/proof?recordId=sale-7`), { "same root": (it) => it?.root === made.root });
  check(call("list", ""), { "it is listed": (it) => it?.some(({ id }) => id === made.id) });
  check(call("bundle", `/${made.id}/bundle`, { records: ["sale-1", "sale-2"] }), {
    "two are disclosed": (it) => it?.records.length === 2,
  });
}
