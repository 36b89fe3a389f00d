// Looks up outputs that were computed when the report was written. Names only go in as text.
"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("panel-data").textContent);
const form = byId("panel");
const switches = [...form.querySelectorAll(".switch")];
const position = (place) => form.elements[`switch-${place}`];
const LABELS = { 1: "(the sample has it)", 0: "", "-1": "(the sample lacks it)" };
let active = []; // the switches that are set, the oldest first

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function leave(place) {
  switches[place].querySelector('[value=""]').checked = true;
}

function bar(now, before) {
  const track = element("span", data.bars ? "track" : "");
  track.style.setProperty("--now", `${100 * now}%`);
  track.style.setProperty("--before", `${100 * before}%`);
  return track;
}

function showSample() {
  const label = form.querySelector("[name=case]:checked").parentElement;
  const parts = [...label.querySelectorAll(".look, .name")];
  byId("chosen").replaceChildren(...parts.map((part) => part.cloneNode(true)));
  data.cases[form.elements.case.value].labels.forEach((side, place) => {
    switches[place].querySelector(".label").textContent = LABELS[side];
  });
}

function showAnswer() {
  const sample = data.cases[form.elements.case.value];
  const key = switches.map((_, at) => position(at).value && position(at).value + at).join("");
  const setting = data.settings.indexOf(key);
  const [now, before] = [setting, 0].map((at) => sample.values[at].split(" "));
  const [decision, original] = [setting, 0].map((at) => sample.classes[sample.decisions[at]]);
  byId("decision").textContent = decision;
  byId("before").textContent = original;
  byId("changed").hidden = decision === original;
  byId("outcomes").replaceChildren(
    ...sample.outcomes.flatMap((name, at) => [
      element("bdi", "outcome", name),
      bar(now[at], before[at]),
      element("strong", "now", now[at]),
      element("span", "note", before[at]),
    ]),
  );
}

function keepWithinCap(place) {
  active = active.filter((other) => other !== place);
  if (position(place).value) active.push(place);
  if (active.length <= data.atOnce) return "";
  const oldest = active.shift();
  leave(oldest);
  const name = byId(`switch-${oldest}`).textContent;
  return `At most ${data.atOnce} can be set at a time, so this one is now left alone: ${name}`;
}

form.addEventListener("change", ({ target }) => {
  const place = switches.indexOf(target.closest(".switch"));
  byId("released").textContent = place < 0 ? "" : keepWithinCap(place);
  showSample();
  showAnswer();
});
form.addEventListener("submit", (event) => event.preventDefault());
byId("leave-all").addEventListener("click", () => {
  active.splice(0).forEach(leave);
  byId("released").textContent = "";
  showAnswer();
});
showSample();
showAnswer();
