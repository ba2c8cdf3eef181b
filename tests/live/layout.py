SCREENS = [{"width": 1366, "height": 650}, {"width": 360, "height": 640}]
OUT_OF_VIEW = """() => [...document.querySelectorAll("#alert, .state, .age, canvas, button, input")].filter((one) => {
    const { right, bottom } = one.getBoundingClientRect();
    return right > innerWidth || bottom > innerHeight;
}).map((one) => one.outerHTML)"""
