// The node's HTTP interface. Everything takes the signal of the page that wants it.

export class Unauthorized extends Error {}

export const answers = new EventTarget();

async function get(name, parameters, signal) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${name}?${new URLSearchParams(parameters)}`, {
    signal,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  }).catch(() => Promise.reject(new Error("The node does not answer.")));
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

// The rows of every page of a query; with a `limit`, of the first.
export async function query(name, parameters, signal) {
  const rows = [];
  for (let page = {}; ; ) {
    const answer = await (await get(name, { ...parameters, ...page }, signal)).json();
    answers.dispatchEvent(new CustomEvent("answer", { detail: answer }));
    rows.push(...answer.rows);
    if (!answer.next_page || parameters.limit) return rows;
    page = { page: answer.next_page };
  }
}

// Yields each record and gap. EventSource cannot send a token, so this reads the events itself.
export async function* stream(parameters, signal) {
  const response = await get("stream", parameters, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let text = "", part; !(part = await reader.read()).done; ) {
      const lines = (text + part.value).split("\n");
      text = lines.pop();
      for (const line of lines) {
        const row = line.startsWith("data: ") && JSON.parse(line.slice(6));
        if (row.error) throw new Error(row.error);
        if (row) yield row;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

// Gives each row of the stats query a `rate`, from the sample before.
export function rates() {
  let before = new Map();
  return (rows) => {
    const key = (row) => `${row.route} ${row.node}`;
    for (const row of rows) {
      const old = before.get(key(row));
      const usable = old && row.now_ns > old.now_ns && row.records >= old.records;
      row.rate = usable ? ((row.records - old.records) * 1e9) / (row.now_ns - old.now_ns) : 0;
    }
    before = new Map(rows.map((row) => [key(row), row]));
    return rows;
  };
}
