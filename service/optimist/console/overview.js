import { call, pathOf } from "./api.js";
import { $, colourOf, counted, element, fill, percent } from "./dom.js";

const REWARDS = {
  conversions: {},
  revenue: { range: [0, null], combine: "sum" },
  ratings: { range: [1, 5], missing: "ignore" },
};

function tile({ name, config, decisions, arms }) {
  const entries = Object.entries(arms);
  const [leader, most] = entries.reduce((best, next) => (next[1].decisions > best[1].decisions ? next : best), ["", { decisions: 0 }]);
  const parts = entries.map(([, arm], place) => arm.decisions && element("span", { style: { flex: arm.decisions, background: colourOf(place) } }));
  const status = decisions ? `${leader} has ${percent(most.decisions / decisions)} of the traffic` : "Waiting for the first decision";
  return element(
    "a",
    { className: "card", href: `#/${name}` },
    element("h2", {}, name),
    element("span", { className: "muted small" }, `${config.policy.name} · ${counted(entries.length, "arm")} · ${counted(decisions, "decision")}`),
    element("div", { className: "bar" }, ...parts),
    element("span", { className: "small" }, config.pinned === null ? status : `Pinned to ${config.pinned}`),
  );
}

export async function loadOverview() {
  const { experiments, unreadable } = await call("GET", "experiments");
  return () => {
    const damaged = Object.values(unreadable).map((message) => element("p", { className: "notice bad" }, message));
    fill($("experiments"), [...experiments.map(tile), ...damaged]);
    $("empty").hidden = experiments.length + damaged.length > 0;
  };
}

const dialog = $("create");
const form = dialog.querySelector("form");
const problem = form.querySelector(".notice");
$("new").onclick = () => dialog.showModal();
$("cancel").onclick = () => dialog.close();

form.onsubmit = async (event) => {
  event.preventDefault();
  const { name, arms, policy, reward, holdout } = Object.fromEntries(new FormData(form));
  const config = {
    arms: arms.split("\n").map((arm) => arm.trim()).filter(Boolean),
    policy,
    reward: REWARDS[reward],
    holdout: holdout / 100,
  };
  try {
    await call("PUT", pathOf(name.trim()), config, { "If-Match": '"0"' }); // so that it never replaces one
    dialog.close();
    form.reset();
    problem.hidden = true;
    location.hash = `#/${name.trim()}`;
  } catch (error) {
    problem.textContent = error.status === 412 ? "An experiment of that name exists already." : error.message;
    problem.hidden = false;
  }
};
