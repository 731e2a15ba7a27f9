// Lets pictures open large, code be copied, and cards be chosen by class.

const viewer = document.body.appendChild(document.createElement("dialog"));
viewer.onclick = () => viewer.close();

for (const picture of document.querySelectorAll(".pictures img")) {
  const open = () => {
    viewer.replaceChildren(picture.closest("figure").cloneNode(true));
    viewer.showModal();
  };
  picture.tabIndex = 0;
  picture.onclick = open;
  picture.onkeyup = (event) => event.key === "Enter" && open();
}

for (const code of document.querySelectorAll("pre")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.className = "copy";
  button.onclick = async () => {
    // Selected too, since a browser may keep its clipboard from a page.
    getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  };
  code.before(button);
}

for (const choice of document.querySelectorAll("select[data-cards]")) {
  choice.onchange = () => {
    for (const card of document.getElementById(choice.dataset.cards).children) {
      card.hidden = !card.dataset.shownFor.split(" ").includes(choice.value);
    }
  };
  choice.onchange();
}
