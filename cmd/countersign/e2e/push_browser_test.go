package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/serviceworker"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/countersign-mcp/countersign/gateway/notify/pushtest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests use the button Notify me, the service worker and the installable app in Chromium. The browser's own push
// service is never asked: a script stands in for PushManager.

const (
	notifyMeButton = "[data-notify-me] button"
	noPushService  = `PushManager.prototype.subscribe = () => Promise.reject(new DOMException("", "AbortError"));`
)

// beforeEachPage runs a script in every page that the tab loads from now on, before the page's own.
func (b *browser) beforeEachPage(script string) {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, page.AddScriptToEvaluateOnNewDocument,
		page.AddScriptToEvaluateOnNewDocumentParams{Source: script})
	assert.NoError(b.t, err)
}

// answerPermission sets whether sites may show notifications.
func (b *browser) answerPermission(setting cdpbrowser.PermissionSetting) {
	b.t.Helper()
	_, err := chromedp.CallBrowser(b.tab, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission:       &cdpbrowser.PermissionDescriptor{Name: "notifications"},
		Setting:          setting,
		BrowserContextID: chromedp.FromContext(b.tab).BrowserContextID,
	})
	assert.NoError(b.t, err)
}

// shownNotifications takes the service worker's lock, since Chromium can forget a notification that is listed while it
// is being shown.
const shownNotifications = `navigator.serviceWorker.ready.then(registration =>
	navigator.locks.request("change-notification", () => registration.getNotifications()))`

// showsNotifications waits until the browser shows exactly these notifications.
func (b *browser) showsNotifications(want ...string) {
	b.t.Helper()
	const script = shownNotifications +
		`.then(all => all.map(n => [n.title, n.data.path, n.silent ? "silent" : "sound"].join(" | ")).join("\n"))`
	last := "?"
	eventually(b.t, fmt.Sprintf("the notifications %q", want), func() bool {
		shown := b.eval(script)
		if shown != last {
			b.t.Logf("notifications: %q", shown)
		}
		last = shown
		return shown == strings.Join(want, "\n")
	})
}

// pushDeliverer returns a function that hands the site's service worker a push, as its push service would.
func (b *browser) pushDeliverer(origin string) func(data string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	updates := chromedp.Events(ctx, serviceworker.WorkerRegistrationUpdated)
	_, err := chromedp.Call(b.tab, serviceworker.Enable, cdp.Empty{})
	assert.NoError(b.t, err)
	push := serviceworker.DeliverPushMessageParams{Origin: origin}
	for update, err := range updates {
		assert.NoError(b.t, err)
		if len(update.Registrations) > 0 {
			assert.Equal(b.t, update.Registrations[0].ScopeURL, origin+"/")
			push.RegistrationID = update.Registrations[0].RegistrationID
			break
		}
	}
	return func(data string) {
		b.t.Helper()
		push.Data = data
		_, err := chromedp.Call(b.tab, serviceworker.DeliverPushMessage, push)
		assert.NoError(b.t, err)
	}
}

// tapNotification gives the service worker a click on its notification. DevTools cannot make a real one.
func (b *browser) tapNotification(origin string) {
	b.t.Helper()
	targets, err := chromedp.Targets(b.tab)
	assert.NoError(b.t, err)
	for _, info := range targets {
		if info.URL != origin+"/service-worker.js" {
			continue
		}
		worker, detach := chromedp.NewContext(b.tab, chromedp.WithTargetID(info.TargetID), chromedp.WithDetachOnCancel())
		defer detach()
		_, err := chromedp.Run(worker, chromedp.Evaluate[bool](`registration.getNotifications().then(([notification]) =>
			dispatchEvent(Object.assign(new NotificationEvent("notificationclick", {notification}), {waitUntil() {}})))`,
			chromedp.EvalAwaitPromise))
		assert.NoError(b.t, err)
		return
	}
	b.t.Fatal("the service worker is not running")
}

// anotherTab opens a tab that shares the browser's cookies and storage.
func (b *browser) anotherTab() (tab *browser, closeTab func()) {
	ctx, closeTab := chromedp.NewContext(b.tab)
	assert.NoError(b.t, chromedp.Do(ctx))
	return &browser{t: b.t, tab: ctx}, closeTab
}

// hide minimizes the tab's window.
func (b *browser) hide() {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{})
	assert.NoError(b.t, err)
	window, err := chromedp.Call(b.tab, cdpbrowser.GetWindowForTarget, cdpbrowser.GetWindowForTargetParams{})
	assert.NoError(b.t, err)
	_, err = chromedp.Call(b.tab, cdpbrowser.SetWindowBounds, cdpbrowser.SetWindowBoundsParams{
		WindowID: window.WindowID,
		Bounds:   &cdpbrowser.Bounds{WindowState: cdpbrowser.WindowStateMinimized},
	})
	assert.NoError(b.t, err)
	eventually(b.t, "the tab to be hidden", func() bool { return b.eval("document.visibilityState") == "hidden" })
}

func TestTheServiceWorkerShowsAPushAndReplacesIt(t *testing.T) {
	t.Parallel()
	o := openOfficeForPushes(t)
	colleague := o.enrol(treasurer)
	service := pushtest.New(t, colleague.pushKey())
	s := service.Subscription()
	b := openBrowser(t)
	b.answerPermission(cdpbrowser.PermissionSettingGranted)
	b.beforeEachPage(fmt.Sprintf(`{
		const subscription = {endpoint: %q, keys: {p256dh: %q, auth: %q}, toJSON() { return this }, unsubscribe() {}};
		PushManager.prototype.getSubscription = async () => localStorage.options ? subscription : null;
		PushManager.prototype.subscribe = async (options) => (localStorage.options = JSON.stringify(options), subscription);
	}`, s.Endpoint, s.PublicKey, s.AuthSecret))
	b.enrol(o.url + o.invite(controller))
	b.click(notifyMeButton)
	b.sees("This device will be notified.")
	assert.Contains(t, b.eval("localStorage.options"), `"userVisibleOnly":true`, colleague.pushKey())
	deliver := b.pushDeliverer(o.url)

	// This page has no live updates, so only pushes change the notification.
	b.visit(o.url + "/step-up")
	bot := o.agent("support-bot")
	first := bot.call("refund", `{"amount":25}`).is("pending")
	held := service.Await(1).Plain
	deliver(held)
	b.showsNotifications("Approval needed: refund on payments | /requests/" + first + " | sound")
	_, err := chromedp.Call(b.tab, serviceworker.StopAllWorkers, cdp.Empty{})
	assert.NoError(t, err)
	deliver(held)
	b.showsNotifications("Approval needed: refund on payments | /requests/" + first + " | silent")
	deliver("not JSON") // On a page with live updates, the next of those would correct this notification.
	b.showsNotifications("Countersign | / | silent")
	colleague.approve(first, "once").accepted()
	o.advance(5 * time.Second)
	deliver(service.Await(2).Plain)
	b.showsNotifications("Approved by Treasurer: refund on payments | /requests/" + first + " | silent")

	// An open page clears it, and leaves the next request to the push.
	b.visit(o.url)
	b.showsNotifications()
	second := bot.call("refund", `{"amount":26}`).is("pending")
	held = service.Await(3).Plain
	b.showsNotifications()
	deliver(held)
	b.showsNotifications("Approval needed: refund on payments | /requests/" + second + " | sound")

	// It also corrects a notification whose request somebody else has decided, without waiting for a push.
	third := o.agent("night-bot").call("refund", small).is("pending")
	o.advance(time.Minute)
	deliver(service.Await(4).Plain)
	b.showsNotifications("Approval needed: refund on payments | /requests/" + third + " | sound")
	colleague.deny(third, "").accepted()
	b.showsNotifications("Approval needed: refund on payments | /requests/" + second + " | silent")

	b.attempt("open the request", func(ctx context.Context) error {
		_, err := chromedp.RunResponse(ctx, chromedp.Func(func(context.Context, *chromedp.Target) error {
			b.tapNotification(o.url)
			return nil
		}))
		return err
	})
	assert.Equal(t, b.eval("location.pathname"), "/requests/"+second)
	b.showsNotifications()

	// Signing out clears it. The page's first update may come before or after this push, so the two must agree.
	deliver(held)
	b.showsNotifications("Approval needed: refund on payments | /requests/" + second + " | silent")
	b.follow(`form[action="/logout"] button`)
	b.showsNotifications()
	assert.Equal(t, b.eval(`Promise.all(["/", "/login"].map(path => caches.match(path))).then(String)`), ",", "cached")
}

func TestHiddenTabsNotifyOnceWithoutAPushService(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	colleague := o.enrol(treasurer)
	b := openBrowser(t)
	b.beforeEachPage(noPushService)
	b.answerPermission(cdpbrowser.PermissionSettingDenied)
	b.enrol(o.url + o.invite(controller))
	b.click(notifyMeButton)
	b.sees("Notifications are blocked for this site.")
	b.answerPermission(cdpbrowser.PermissionSettingGranted)
	b.click(notifyMeButton)
	b.sees("only while a tab is open")

	other, closeOther := b.anotherTab()
	other.visit(o.url + "/account")
	other.sees("push service again")
	other.eval(`document.querySelector("[data-notify-test]").click(), ""`)
	b.showsNotifications("A test from Countersign | /account | sound")
	b.eval(shownNotifications + `.then(([test]) => String(test.close()))`)
	eventually(t, "one tab to listen, and one to wait", func() bool {
		return b.eval(`navigator.locks.query().then(({held, pending}) => held.length + " " + pending.length)`) == "1 1"
	})
	b.hide()
	other.hide()
	bot := o.agent("support-bot")
	first := bot.call("refund", `{"amount":25}`).is("pending")
	b.showsNotifications("Approval needed: refund on payments | /requests/" + first + " | sound")

	// The remaining tab takes over. The second request of a burst makes no sound.
	closeOther()
	second := bot.call("refund", `{"amount":26}`).is("pending")
	b.showsNotifications("Approval needed: refund on payments | /requests/" + second + " | silent")
	colleague.deny(second, "").accepted()
	b.showsNotifications("Approval needed: refund on payments | /requests/" + first + " | silent")
	colleague.deny(first, "").accepted()
	b.showsNotifications()

	// A push that comes late makes no second sound.
	o.advance(time.Minute)
	third := bot.call("refund", `{"amount":27}`).is("pending")
	b.showsNotifications("Approval needed: refund on payments | /requests/" + third + " | sound")
	b.pushDeliverer(o.url)(b.eval(`new Promise(resolve => new EventSource("/account/device/events").onmessage = event => {
		event.target.close();
		resolve(JSON.stringify(JSON.parse(event.data).notification));
	})`))
	b.showsNotifications("Approval needed: refund on payments | /requests/" + third + " | silent")
}

func TestTheButtonSaysWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	b := openBrowser(t)
	b.enrol(o.url + o.invite(controller))
	// Each script makes Chromium look like another browser, on top of the scripts before it.
	for _, c := range []struct{ script, says string }{
		{`delete window.Notification`, "This browser cannot show notifications here."},
		{`navigator.standalone = false`, "Add to Home Screen"},
		{`Object.defineProperty(window, "isSecureContext", {value: false})`, "only for an https address"},
	} {
		b.beforeEachPage(c.script)
		b.visit(o.url)
		b.click(notifyMeButton)
		b.sees(c.says)
	}
}

func TestChromiumFindsTheAppInstallable(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	b := openBrowser(t)
	// The other tests' windows are private, and a private window installs nothing.
	created, err := chromedp.CallBrowser(b.tab, target.CreateTarget, target.CreateTargetParams{URL: "about:blank"})
	assert.NoError(t, err)
	tab, closeTab := chromedp.NewContext(b.tab, chromedp.WithTargetID(created.TargetID))
	defer closeTab()
	problemsAt := func(path string) (ids []string) {
		assert.NoError(t, chromedp.Do(tab, chromedp.Navigate(o.url+path)))
		found, err := chromedp.Call(tab, page.GetInstallabilityErrors, cdp.Empty{})
		assert.NoError(t, err)
		for _, problem := range found.InstallabilityErrors {
			ids = append(ids, problem.ErrorID)
		}
		return ids
	}
	assert.Contains(t, fmt.Sprint(problemsAt("/healthz")), "no-manifest")
	assert.Equal(t, fmt.Sprint(problemsAt("/login")), "[]")

	b.visit(o.url + "/login")
	assert.Equal(t, b.eval(`fetch("/manifest.webmanifest").then(reply => reply.json()).then(({icons}) => Promise.all(
		[...icons.map(icon => icon.src), document.querySelector("[rel=apple-touch-icon]").href].map(async (src) => {
			const image = Object.assign(new Image(), {src});
			await image.decode();
			return image.naturalWidth;
		}))).then(String)`), "192,512,512,180")
}
