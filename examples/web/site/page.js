// The page around the trainer of ../src/lib.rs.

const NO_WEBGPU = "This page needs WebGPU, and this browser offers no adapter. Try a recent Chrome, Edge, Firefox or Safari, over HTTPS or on localhost.";
// Browsers draw no canvas with a side above twice this.
const LONGEST_SIDE = 8192;

const $ = (selector) => document.querySelector(selector);
let trainer;

/** Runs `work` with the form locked, and shows its error. */
async function attempt(work) {
  $("fieldset").disabled = $("#error").hidden = true;
  try {
    await work();
  } catch (error) {
    Object.assign($("#error"), { textContent: error.message, hidden: false });
    $("#status").textContent = "";
  }
  $("fieldset").disabled = !trainer;
}

function resize(canvas, width, height) {
  return Object.assign(canvas, { width, height }).getContext("2d");
}

/** Clears the last run, shows the chosen photo and returns its pixels. */
async function showPhoto() {
  for (const text of ["#status", "#psnr", "#highest", "#lowest", "#last"]) $(text).textContent = "";
  for (const canvas of ["#before", "#after"]) resize($(canvas), 0, 0);
  $("#curve").setAttribute("points", "");
  $("progress").value = 0;

  const file = $("#photo").files[0] ?? new File([await (await fetch("coffee.png")).blob()], "coffee.png");
  const photo = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read. Choose a PNG or JPEG file.`);
  });
  const { width, height } = photo;
  if (Math.max(width, height) > LONGEST_SIDE) {
    throw new Error(`${file.name} is ${width} by ${height} pixels. Choose one with no side above ${LONGEST_SIDE}.`);
  }
  resize($("#before"), 2 * width, 2 * height).drawImage(photo, 0, 0, 2 * width, 2 * height);
  const context = resize(document.createElement("canvas"), width, height);
  context.drawImage(photo, 0, 0);
  return context.getImageData(0, 0, width, height);
}

function drawCurve(points, steps) {
  // A photo of one colour can reach a loss of zero, which has no logarithm.
  const logs = points.map(({ loss }) => Math.log(Math.max(loss, 1e-12)));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const place = ({ step }, at) => `${70 + (925 * step) / steps},${10 + (130 * (high - logs[at])) / (high - low || 1)}`;
  $("#curve").setAttribute("points", points.map(place).join(" "));
  $("#highest").textContent = Math.exp(high).toExponential(1);
  $("#lowest").textContent = Math.exp(low).toExponential(1);
  $("#last").textContent = `step ${steps}`;
}

async function train() {
  const { data, width, height } = await showPhoto();
  const [steps, points] = [$("#steps").valueAsNumber, []];
  $("#status").textContent = "Compiling shaders…";
  const enlarged = await trainer.upscale(data, width, height, steps, {
    report(step, loss) {
      points.push({ step, loss });
      drawCurve(points, steps);
      $("progress").value = step / steps;
      $("#status").textContent = step < steps ? `Step ${step} of ${steps}, loss ${loss.toFixed(5)}` : "Enlarging…";
    },
  });
  const pixels = new ImageData(new Uint8ClampedArray(enlarged.pixels.buffer), 2 * width, 2 * height);
  resize($("#after"), 2 * width, 2 * height).putImageData(pixels, 0, 0);
  $("#status").textContent = `Trained for ${steps} steps, to a loss of ${points.at(-1).loss.toFixed(5)}`;
  $("#psnr").textContent = `psnr: model ${enlarged.model_psnr.toFixed(2)} dB, bicubic ${enlarged.bicubic_psnr.toFixed(2)} dB`;
  enlarged.free();
}

$("#photo").onchange = () => attempt(showPhoto);
$("form").onsubmit = (event) => {
  event.preventDefault();
  attempt(train);
};
$("#pictures").onpointermove = ({ target, offsetX, offsetY }) => {
  if (target.localName !== "canvas") return;
  $("#pictures").style.setProperty("--at", `${(100 * offsetX) / target.clientWidth}% ${(100 * offsetY) / target.clientHeight}%`);
};

attempt(async () => {
  const { default: load, Trainer } = await import("./upscale_web.js");
  await load();
  trainer = await Trainer.open();
  $("#adapter").textContent = `adapter: ${trainer?.adapter() ?? "none"}`;
  if (!trainer) throw new Error(NO_WEBGPU);
  await showPhoto();
});
