// The address, `#view/position`, says what is shown, so links and the back button work.

const VIEWS = new Map([["stages", stagesView], ["ops", opsView], ["kernels", kernelsView]]);
const opened = new Map();

async function followAddress() {
  const address = location.hash;
  const [wanted, number] = address.slice(1).split("/");
  const view = VIEWS.has(wanted) ? wanted : "stages";
  const exists = /^\d+$/.test(number) && number < (view === "kernels" ? build.kernels : build.steps).length;
  for (const main of document.querySelectorAll("main")) main.hidden = main.dataset.view !== view;
  for (const link of document.querySelectorAll("nav a")) {
    // A tab leads back to what it last showed.
    if (link.classList.toggle("chosen", link.hash.startsWith(`#${view}`)) && exists) link.hash = address;
  }
  if (!opened.has(view)) opened.set(view, VIEWS.get(view)());
  await opened.get(view)(exists ? Number(number) : undefined);
  document.body.dataset.shown = address;
}

function summarise() {
  const stages = build.steps.filter(statusOf);
  const cached = stages.filter((step) => step.cached).length;
  const seconds = sum(stages.map((step) => step.seconds)).toFixed(1);
  const facts = [`${stages.length} stages in ${seconds} s, ${cached} from the cache`];
  if (!build.areFunctions) {
    facts.push(`${count(build.kernels.length)} kernels, used ${count(sum(build.kernels.map(usesOf)))} times`);
  }
  byId("summary").textContent = facts.join(" · ");
}

summarise();
addEventListener("hashchange", followAddress);
followAddress();
