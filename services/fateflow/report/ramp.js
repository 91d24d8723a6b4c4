// The colour at a share from 0 to 1 of a ramp of evenly spaced [red, green, blue].
"use strict";
function rampColour(ramp, share) {
  const place = share * (ramp.length - 1), low = Math.min(Math.floor(place), ramp.length - 2);
  return `rgb(${ramp[low].map((from, i) => Math.round(from + (place - low) * (ramp[low + 1][i] - from)))})`;
}
