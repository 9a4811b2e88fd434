//go:build integration

// Package console_test uses the console in headless Chromium. With -screenshots DIR it saves a picture of every page.
package console_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the pages")

const wide, narrow = 1100, 360

// browser is a tab on one console. Its test fails if the page reports an error or asks another origin for anything.
type browser struct {
	t      *testing.T
	ctx    context.Context
	origin string
}

// openBrowser tolerates failed requests only if told to, for tests that stop the broker or ask for what is not there.
func openBrowser(t *testing.T, origin string, requestsMayFail bool) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Require(t, "chromium", "chromium")), chromedp.StartTimeout(harness.Patience),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 { // Chromium's sandbox does not start as root
		options = append(options, chromedp.NoSandbox)
	}
	allocator, endBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, endTab := chromedp.NewContext(allocator)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		endTab()
		endBrowser()
		watchers.Wait()
	})
	b := &browser{t: t, ctx: ctx, origin: origin}
	b.do(chromedp.EmulateViewport(wide, 700))

	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for message, err := range messages {
			grave := message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning
			if err == nil && grave && (message.Source != "network" || !requestsMayFail) {
				t.Errorf("the page reported: %s", message)
			}
		}
	})
	watchers.Go(func() {
		for sent, err := range requests {
			if err == nil && !strings.HasPrefix(sent.Request.URL, origin+"/") {
				t.Errorf("the page asked another origin for %s", sent.Request.URL)
			}
		}
	})
	b.do(chromedp.Navigate(origin + "/"))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	harness.Check(b.t, err)
	return value
}

// text returns what a reader sees, with single spaces.
func (b *browser) text() string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, "document.body.innerText")), " ")
}

// see waits until the page holds all of texts.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	harness.Eventually(b.t, "the page", func() error {
		shown := b.text()
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%q is not in: %s", text, shown)
			}
		}
		return nil
	})
}

// await waits until a JavaScript expression is true.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	harness.Eventually(b.t, fmt.Sprintf(format, args...), func() error {
		if !evaluate[bool](b, "Boolean("+format+")", args...) {
			return fmt.Errorf("the page holds: %s", b.text())
		}
		return nil
	})
}

// follow moves the focus to the link with the given text, and presses Enter.
func (b *browser) follow(text string) {
	b.t.Helper()
	b.await(`((link) => (link?.focus(), link))([...document.links].find((a) => a.textContent === %q))`, text)
	b.do(chromedp.KeyEvent("\r"))
}

// load is follow for a link that leads to another document, which it waits for.
func (b *browser) load(text string) {
	b.t.Helper()
	evaluate[bool](b, "window.leaving = true")
	b.follow(text)
	harness.Eventually(b.t, "the next document", func() error {
		// Between two documents the script itself can fail.
		loaded, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`!window.leaving && document.readyState === "complete"`))
		if err == nil && !loaded {
			err = errors.New("it is still loading")
		}
		return err
	})
}

// write types text. Unlike chromedp.KeyEvent, it lets the page keep a key from producing its character.
func (b *browser) write(text string) {
	b.t.Helper()
	for key := range strings.SplitSeq(text, "") {
		_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
		harness.Check(b.t, err)
	}
}

func (b *browser) visit(route string) {
	b.t.Helper()
	evaluate[string](b, "location.hash = %q", route)
}

// inspect checks that the page fits a phone, and saves pictures of it if asked to.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(narrow, 700))
	b.await("innerWidth === %d && [...document.querySelectorAll('html, .scroll')].every((box) => box.scrollWidth <= innerWidth)", narrow)
	b.photograph(name+"-narrow", "dark")
	b.do(chromedp.EmulateViewport(wide, 700))
	b.photograph(name, "light")
}

func (b *browser) photograph(name, scheme string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	harness.Check(b.t, err)
	b.await("document.getAnimations().length === 0")
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	harness.Check(b.t, err)
	harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}

// answerLogin fills in the browser's next dialog for a password.
func (b *browser) answerLogin(user, password string) {
	b.t.Helper()
	ctx, stop := context.WithCancel(b.ctx)
	paused, challenges := chromedp.Events(ctx, fetch.RequestPaused), chromedp.Events(ctx, fetch.AuthRequired)
	var answering sync.WaitGroup
	b.t.Cleanup(func() {
		stop()
		answering.Wait()
	})
	// A call that fails leaves the page without its login, which the test then sees.
	answering.Go(func() {
		for request, err := range paused {
			if err == nil {
				_, _ = chromedp.Call(ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
			}
		}
	})
	answering.Go(func() {
		for challenge, err := range challenges {
			if err == nil {
				_, _ = chromedp.Call(ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{
					RequestID:             challenge.RequestID,
					AuthChallengeResponse: &fetch.AuthChallengeResponse{Response: "ProvideCredentials", Username: user, Password: password},
				})
			}
		}
	})
	_, err := chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{
		HandleAuthRequests: new(true), Patterns: []*fetch.RequestPattern{{URLPattern: "*/login"}},
	})
	harness.Check(b.t, err)
}
