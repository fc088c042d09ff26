import { call, pathOf } from "./api.js";
import { $ } from "./dom.js";
import { loadExperiment } from "./experiment.js";
import { loadOverview } from "./overview.js";

const REFRESH_MS = 2000;
const chosenName = () => location.hash.slice(2);
let latest = 0;
let timer;
let editFailed = false;

function show(id) {
  for (const view of ["sign-in", "overview", "experiment"]) $(view).hidden = view !== id;
}

function say(problem) {
  Object.assign($("problem"), { textContent: problem, hidden: !problem });
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const name = chosenName();
  try {
    const render = await (name ? loadExperiment(name) : loadOverview());
    if (turn !== latest) return;
    show(name ? "experiment" : "overview");
    render();
    document.title = name ? `${name} · Optimist` : "Optimist";
    Object.assign($("connection"), { textContent: "Live", className: "live" });
    if (!editFailed) say("");
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === 401 || error.status === 403) {
      say(sessionStorage.getItem("key") ? "That key was not accepted." : "");
      sessionStorage.removeItem("key");
      $("connection").textContent = "";
      return show("sign-in");
    }
    if (error.status < 500) show(null);
    else Object.assign($("connection"), { textContent: "Reconnecting", className: "" });
    say(error.status ? error.message : "The service cannot be reached.");
  }
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

function start() {
  editFailed = false;
  refresh();
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", event.target.key.value.trim());
  event.target.reset();
  start();
};

$("arms").onclick = async ({ target }) => {
  if (!target.matches("button")) return;
  try {
    await call("PATCH", pathOf(chosenName()), JSON.parse(target.value));
    start();
  } catch (error) {
    editFailed = true;
    say(error.message);
    $("problem").scrollIntoView({ block: "nearest" });
  }
};

addEventListener("hashchange", start);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
start();
