class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function call(method, path, body, headers = {}) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(path, {
    method,
    headers: { ...headers, ...(key && { "X-API-Key": key }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(15000),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error.message);
  return answer;
}

export const pathOf = (name) => `experiments/${encodeURIComponent(name)}`;
